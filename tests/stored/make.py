"""Stores models in the installed package's pickle format, and what they predict.

Run it once for each new format. It keeps any file that is already there.

PYTHONPATH=tests python tests/stored/make.py
"""

import pickle
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse
from support import (
    CLASSES,
    CLASSIFIERS,
    HEADLINE,
    STREAMING,
    TILTS,
    answers,
    data_for,
    further_answers,
    in_support,
    pinned,
    quick,
    stored_rows,
)

import sksva
from sksva._estimator.persistence import FORMAT_VERSION
from sksva._likelihoods import REGRESSION

VARIANTS = [(kind, {}) for kind in CLASSES]
# The families take the likelihoods in turns, since each is stored alike in all of them.
VARIANTS += [
    (kind if name in TILTS else sksva.LangevinMLPRegressor, {"likelihood": name})
    for name, kind in zip(REGRESSION, cycle(HEADLINE))
]
VARIANTS += [
    (sksva.GrowingCNNClassifier, {"image_shape": (2, 2)}),
    (sksva.EBPClassifier, {"activation": "sign", "weights": "binary", "softmax": "log_bound"}),
]


def small(kind, **parameters):
    """Return an estimator with few weights: a Laplace approximation holds their square."""
    if kind is sksva.BackpropMLPRegressor:
        parameters = {"hidden_layer_sizes": (4,), **parameters}
    elif kind is sksva.GrowingMLPRegressor:
        parameters = {"initial_layer_sizes": (3,), "max_units": 4, **parameters}
    return quick(kind, **parameters)


def case(model, X, y):
    return {"model": model, "X": X, "y": y, "answers": answers(model, stored_rows(X))}


def fits():
    for number, (kind, parameters) in enumerate(VARIANTS):
        X, y = data_for(kind, n=60, d=4)
        X[:, 1] = np.exp(2 * X[:, 1])  # a column that gets warped
        if "likelihood" in parameters:
            y = in_support(parameters["likelihood"], y)
        elif y.dtype.kind == "i" and number % 4 == 0 and not parameters:
            y = np.where(y > 0, "yes", "no")
        yield case(small(kind, **parameters).fit(X, y), X, y)
    X, y = data_for(None, n=200, d=20)  # columns that get dropped
    for rows in (X, sparse.csr_array(np.round(X[:, [0, 1, -1]]))):
        yield case(small(sksva.PBPRegressor).fit(rows, y), rows[:60], y[:60])
    yield from frames_and_automatic_choices()


def frames_and_automatic_choices():
    """X is kept as an array of plain objects, so that no test needs one version of pandas."""
    rng, (X, y) = np.random.default_rng(0), data_for(None, n=40)
    yield case(sksva.PBPRegressor().fit(X, y), X, y)
    yield case(quick(sksva.PBPClassifier, class_weight={0: 1, 1: 9}).fit(X, y > 0), X, y > 0)
    X, y = data_for(None, n=200)
    table = X.astype(object)
    table[:, 1] = [f"level {number}" for number in rng.integers(50, size=200)]
    table[:, 2] = [datetime(2020, 1, 1) + timedelta(days) for days in rng.uniform(0, 900, 200)]
    table[::9, 0] = None
    model = small(sksva.LangevinMLPRegressor, categorical_features=[1])
    yield case(model.fit(table, y), table, y)
    amounts = np.exp(y + 0.7 * rng.normal(size=200))
    targets = -amounts, amounts * (X[:, 1] > 0), rng.poisson(amounts), amounts / (1 + amounts)
    for target, kind in zip(targets, cycle(HEADLINE)):
        yield case(small(kind).fit(X, target), X[:60], target[:60])
    shares = targets[-1][:60]  # with no 0 or 1
    yield case(small(sksva.PBPRegressor, likelihood="beta").fit(X[:60], shares), X[:60], shares)


def streams():
    """Streams whose units are still settling, and streams that are past that."""
    for kind in STREAMING:
        for n in (100, 400):
            X, y = data_for(kind, n=n)
            model, classes = quick(kind), {"classes": [0, 1, 2]} if kind in CLASSIFIERS else {}
            for rows in np.split(np.arange(n), 4):
                model.partial_fit(X[rows], y[rows], **classes)
            yield case(model, X[:60], y[:60])


def parts():
    """Tiny models for the kinds of column, and the fields, that plain numbers never give."""
    rng, n = np.random.default_rng(0), 300
    X, y = data_for(None, n=n)

    def tiny(kind=sksva.PBPRegressor, **parameters):
        members = {"n_members": 2} if kind is sksva.PBPRegressor else {}
        return quick(kind, **{"likelihood": "gaussian", **members, **parameters})

    def fitted(model, columns, target):
        return case(model.fit(stored_rows(columns), target), columns, target)

    yield fitted(tiny(), X, y + 3 * (X[:, 1] > 0.5) * (X[:, 0] > 0))  # ramps
    related = np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 50, X[:, 2]])
    gaps = np.where(rng.random(related.shape) < 0.05, np.nan, related)
    yield case(tiny().fit(related, X[:, 1] + y / 10), gaps, X[:, 1] + y / 10)  # contrasts
    yield fitted(tiny(), X[:60], np.column_stack([y, y + X[:, 1]])[:60] + X[60:120, :1])
    with mock.patch("sksva._backprop.posterior.MAX_BASIS", 400):  # a sketched covariance
        yield fitted(tiny(sksva.BackpropMLPRegressor), X[:60], y[:60])

    times = np.datetime64("2021", "us") + rng.integers(700 * 86_400, size=n).astype("m8[s]")
    hours = times.astype("M8[h]").astype(int) % 24
    for zone in ("Europe/Paris", "UTC+02:00"):
        columns = {"at": (times, zone), "x": X[:, 0], "wait": times - times.min()}
        yield fitted(tiny(), columns, y + np.cos(np.pi * hours / 12))
    which = rng.integers(4, size=n)
    days = np.datetime64("2021-03-27", "ns") + which.astype("m8[D]")
    columns = {
        "day": days,
        "zoned": (days[::-1], "Asia/Tokyo"),
        "span": rng.integers(3, size=n).astype("m8[s]").astype("m8[ms]"),
        "shop": [f"shop {number}" for number in rng.integers(150, size=n)],  # level means
        "code": [f"0{number}" for number in rng.integers(5, size=n)],
        "x": X[:, 0],
    }
    levels = ["day", "zoned", "span", "shop"]
    yield fitted(tiny(categorical_features=levels), columns, y + which + which[::-1])

    columns = {"x": X[:90, 0], "colour": rng.choice(["red", "blue", None], 90).tolist()}
    model, target = tiny(), y[:90] + [cell == "red" for cell in columns["colour"]]
    for rows in np.split(np.arange(90), 3):  # a stream that is still settling
        model.partial_fit(stored_rows(columns).iloc[rows], target[rows])
    yield case(model, columns, target)

    weeks, shop = np.repeat(np.arange(50), 6), np.tile(np.arange(6), 50)
    dates = np.datetime64("2021", "us") + (7 * weeks).astype("m8[D]")
    columns = {"week": (dates, "Europe/Paris"), "shop": [f"shop {number}" for number in shop]}
    target = np.exp(rng.normal(0.06, 0.03, (50, 6)).cumsum(axis=0)).ravel()
    model = tiny().fit(stored_rows(columns)[:-12], target[:-12])  # forecasts, of each series too
    yield case(model, columns, target)
    words = np.array(["red", "old", "big", "wet", "new", "raw", "dry", "hot"])[
        rng.integers(8, size=(n, 3))
    ]
    columns = {
        "x": X[:, 0],
        "remark": list(map(" ".join, words)),
        "tags": list(map("|".join, words[:, :2])),
    }
    model = small(sksva.BackpropMLPRegressor, monotonic_cst={"x": 1}, likelihood="gaussian")
    yield fitted(model, columns, y + (words == "red").sum(axis=1))
    yield fitted(quick(sksva.PBPClassifier, class_weight="balanced"), X[:60], 1 * (X[:60] > 0))
    wide = np.pad(X[:60], [(0, 0), (0, 700)])  # sparse, with cells that are cut off
    yield case(tiny().fit(sparse.csr_array(wide), y[:60]), 5 * wide[:20], y[:20])


def groups():
    """Tiny models of rows that belong together, of free text, and of dates."""
    rng, n = np.random.default_rng(0), 300
    X, y = data_for(None, n=n)

    def fitted(kind, columns, target, **parameters):
        model = small(kind, **parameters)
        return case(model.fit(stored_rows(columns), target), columns, target)

    subject = np.arange(n) // 6
    effects = rng.normal(size=50)[subject]
    visits = np.column_stack([X[:, 0], rng.normal(size=(50, 2))[subject]])
    yield fitted(sksva.PBPRegressor, visits, y + effects)  # groups among numeric columns
    life = np.exp(y / 2)
    model = small(sksva.PBPRegressor).fit(
        X, life.clip(max=2), y_upper=np.where(life > 2, np.inf, life)
    )
    yield case(model, X, life)
    columns = {"x": X[:, 0], "slot": rng.choice(["09:00:00", "12:30:00"], n), "empty": np.nan * y}
    yield fitted(sksva.BackpropMLPRegressor, columns, y)
    columns = {"x": X[:, 0], "who": [f"person {number}" for number in subject]}
    yield fitted(sksva.BackpropMLPRegressor, columns, np.exp(effects + y / 3), likelihood="gamma")
    yield fitted(sksva.LangevinMLPClassifier, columns, np.digitize(effects + y, [-0.5, 0.5]))
    words = rng.choice(["reddish", "older", "big", "wet", "newest", "raw", "dry", "hot"], (n, 4))
    columns = {"remark": list(map(" ".join, words)), "tags": list(map("|".join, words[:, :2]))}
    yield fitted(sksva.PBPClassifier, columns, (words == "older").any(axis=1))
    columns = {"day": np.datetime64("2021", "us") + np.arange(n).astype("m8[D]"), "x": X[:, 0]}
    level = y / 3 + rng.normal(0, 0.1, n).cumsum()
    yield fitted(sksva.PBPClassifier, columns, level > np.median(level))
    yield fitted(sksva.BackpropMLPRegressor, columns, level, monotonic_cst={"x": 1})
    yield fitted(sksva.BackpropMLPRegressor, X, y, monotonic_cst=[1, 0, 0], direct_layer=False)
    model = quick(sksva.PBPRegressor, n_members=2)
    yield case(model.partial_fit(stored_rows(columns), level), columns, level)
    wild = np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 50, X[:, 2]])
    wild[[0, -4], 1:] += [0.3, 1e4]
    yield fitted(sksva.PBPRegressor, wild, X[:, 1] + y / 3)  # fences, also around a contrast

    town, form = rng.integers(6, size=n), rng.integers(5, size=n)
    columns = {"x": X[:, 0], "z": X[:, 1], "town": [f"town {number}" for number in town]}
    columns["form"] = [f"form {number}" for number in form]
    target = town * X[:, 0] + town % 2 * 3 * X[:, 1] + rng.normal(0, 2, (6, 5))[town, form]
    target += rng.normal(0, 0.2 * np.exp(X[:, 0] / 2))
    for signs in (None, {"x": 1}):  # slopes and nested levels, and then factors and a noise curve
        yield fitted(sksva.PBPRegressor, columns, target, monotonic_cst=signs)
    with mock.patch("sksva._fit.wide.WIDTHS", (16,) * 3):
        yield fitted(sksva.PBPRegressor, X[:, :2], np.sin(4 * X[:, 0]) * X[:, 1], effort=2)
    flags = np.c_[X[:, 0] > 0, X[:, 1]]
    yield fitted(sksva.PBPRegressor, flags, 3 * flags.prod(axis=1) + X[:, 2] / 5)
    sizes = pd.DataFrame({"size": pd.Categorical(form, [4, 3, 2, 1, 0], ordered=True)})
    model = small(sksva.PBPRegressor, monotonic_cst={"size": -1}).fit(sizes, form + y)
    yield case(model, {"size": 1.0 * form}, form + y)
    day, shop = np.divmod(np.arange(600), 4)  # pay days, and a shop that ends early
    dates = np.datetime64("2021", "us") + day.astype("m8[D]")
    columns = {"day": (dates, "Europe/Paris"), "shop": 1.0 * shop}
    target = rng.normal(0, 0.2, (150, 4)).cumsum(axis=0).ravel() + rng.normal(0, 0.1, 600)
    target += 9 * (pd.DatetimeIndex(dates).day == 15)
    is_known = (day < 148) & ((shop > 0) | (day < 140))
    model = small(sksva.PBPRegressor, series=["shop"])
    yield case(model.fit(stored_rows(columns)[is_known], target[is_known]), columns, target)


# A direct layer of the usual size would fill megabytes, and be stored no differently.
mock.patch("sksva._terms.blocks.N_UNITS", 4).start()
mock.patch("sksva._fit.boosting.MAX_ROUNDS", 2).start()

for suffix, make in (("", fits), ("_streams", streams), ("_parts", parts), ("_groups", groups)):
    path = Path(__file__).parent / f"format_{FORMAT_VERSION}{suffix}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(list(make())))
    if not path.with_suffix(".npz").exists():
        cases = pickle.loads(path.read_bytes())
        pins = (pinned(case["model"], stored_rows(case["X"]), case["y"]) for case in cases)
        np.savez_compressed(path.with_suffix(".npz"), *pins)
    if not (further := path.with_suffix(".further.npz")).exists():
        cases = pickle.loads(path.read_bytes())
        pins = (further_answers(case["model"], stored_rows(case["X"])) for case in cases)
        np.savez_compressed(further, *pins)
