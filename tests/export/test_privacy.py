"""What a pickle and a module keep of the training rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import CLASSES, CLASSIFIERS, HEADLINE, STREAMING, data_for, quick

import sksva
from sksva._columns.vocabulary import terms_of

pytestmark = pytest.mark.usefixtures("light")


def arrays_in(state):
    if isinstance(state, np.ndarray):
        yield state
    elif isinstance(state, dict | tuple):
        for part in state.values() if isinstance(state, dict) else state:
            yield from arrays_in(part)


def readable(model, X):
    """Tell which cells a pickle or a module has, other than a column's lowest and highest."""
    saved = pickle.dumps((model, model.to_torch()))
    found = np.array([[cell.tobytes() in saved for cell in row] for row in X])
    return found & (X.min(axis=0) < X) & (X.max(axis=0) > X)


@pytest.mark.parametrize("kind", CLASSES)
def test_no_level_s_text_is_kept(kind):
    person, (X, y) = np.arange(200) % 100, data_for(kind, n=200)
    frame = pd.DataFrame({"email": [f"p{k}@clinic.example" for k in person], "x": X[:, 0]})
    model = quick(kind).fit(frame.assign(ward=["Oncology", "Surgery"] * 100), y)
    saved = pickle.dumps((model, model.to_torch())).lower()
    assert b"clinic" not in saved
    assert b"oncology" not in saved


@pytest.mark.parametrize("kind", HEADLINE)
def test_stand_ins_and_knots_are_not_real_cells(kind):
    X, y = data_for(kind, n=400)
    model = kind(random_state=0) if kind is sksva.GrowingMLPRegressor else quick(kind)
    model.fit(X, y + 3 * (X[:, 1] > 0.5) * (X[:, 0] > 0))
    assert model._fitted.encoder.is_derived.any()
    assert not readable(model, X).any()


@pytest.mark.parametrize("kind", STREAMING)
def test_a_settling_stream_keeps_no_rows(kind):
    (X, y), model = data_for(kind, n=90), quick(kind)
    for rows in np.split(np.arange(90), 3):
        model.partial_fit(X[rows], y[rows], **{"classes": [0, 1, 2]} if kind in CLASSIFIERS else {})
    assert not model._fitted.stream.settled
    assert not readable(model, X if kind in CLASSIFIERS else np.column_stack([X, y])).any()


@pytest.mark.parametrize("change", [{"added": 1}, {"kind of state": "from the future"}])
def test_unknown_state_asks_for_an_upgrade(change):
    state = quick(sksva.PBPRegressor).fit(*data_for(None)).__getstate__()
    state["_fitted"]["encoder"] |= change
    with pytest.raises(ValueError, match=r"newer sksva.*Upgrade"):
        sksva.PBPRegressor().__setstate__(state)


@pytest.mark.parametrize("kind", HEADLINE)
def test_no_array_has_an_entry_for_each_row_or_subject(kind):
    rng, visits = np.random.default_rng(0), np.repeat(np.arange(173), 3)
    traits = rng.integers([18, 150, 50], [90, 200, 120], (173, 3))
    X = np.c_[traits[visits], rng.normal(size=519)]
    y = X[:, 0] / 20 + rng.normal(size=173)[visits] + rng.normal(0, 0.3, 519)
    for rows, target in ((X, y), (traits[np.r_[:173, 0]], y[::3][np.r_[:173, 0]])):
        model = quick(kind).fit(rows, target)
        if hasattr(model, "partial_fit"):
            model.partial_fit(rows, target)
        sizes = {size for array in arrays_in(model.__getstate__()) for size in array.shape}
        assert not sizes & {172, 173, 174, 519}


def test_no_term_of_a_word_that_few_texts_have_is_kept():
    words = np.random.default_rng(0).choice(["late", "parcel", "broken", "fine"], (200, 4))
    notes = [" ".join(own) for own in words]
    notes[0], notes[1] = "late for Wojciechowski", "Wojciechowski fine"
    model = quick(sksva.PBPClassifier).fit(pd.DataFrame({"note": notes}), words[:, 0] == "late")
    kept = model._schema.texts[0].buckets
    assert np.isin(terms_of(["parcel"]).parts.indices, kept).all()
    assert not np.isin(terms_of(["Wojciechowski"]).parts.indices, kept).any()
