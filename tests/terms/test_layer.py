"""What the direct layer gives every family."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss
from support import HEADLINE, answers, coverage, quick, rmse

import sksva
from sksva._fit import after_network as after


def schools(n_schools, first=0, size=12):
    """Return pupils, whose school adds an effect with a std of 2 to noise with a std of 0.5."""
    rng = np.random.default_rng(first)
    school, x = np.repeat(np.arange(n_schools), size), rng.normal(size=n_schools * size)
    X = pd.DataFrame({"school": [f"school {first + own}" for own in school], "x": x})
    return X, x + rng.normal(0, 2, n_schools)[school] + rng.normal(0, 0.5, len(x))


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.filterwarnings("ignore:Column 'school'")
def test_known_groups_get_narrow_intervals_and_new_ones_wide_ones(kind):
    X, y = schools(80)
    is_later = np.arange(len(y)) % 4 == 0
    model = quick(kind).fit(X[~is_later], y[~is_later])
    assert rmse(model, X[is_later], y[is_later]) < 0.6
    assert 0.85 < coverage(model, X[is_later], y[is_later]) < 0.96
    new, targets = schools(300, first=1000, size=4)
    assert 0.85 < coverage(model, new, targets) < 0.97
    means = model.sample_y(new, 300, 0, joint=True).reshape(300, 4, -1).mean(axis=1)
    assert means.std(axis=1).mean() == pytest.approx(2.1, rel=0.2)
    for rows in (X[:30], new[:30]):
        served = model.to_torch(return_std=True)(model.to_tensor(rows))
        assert_allclose(
            np.column_stack([own.detach() for own in served]), answers(model, rows), atol=1e-3
        )


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.BackpropMLPRegressor])
@pytest.mark.filterwarnings("ignore:Column 'school'")
def test_a_stream_learns_a_new_group(kind):
    model, (new, y) = quick(kind).fit(*schools(80)), schools(20, first=1000)
    before = model.predict_std(new).mean()
    model.partial_fit(new[::2], y[::2])
    assert rmse(model, new[1::2], y[1::2]) < 0.75
    assert model.predict_std(new).mean() < before / 2


@pytest.mark.parametrize("kind", HEADLINE)
def test_far_from_the_rows_a_line_goes_on_and_a_wave_is_doubted(kind):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 10, (400, 1)), rng.normal(0, 0.1, 400)
    line, wave = (quick(kind).fit(x, y + noise) for y in (2 * x[:, 0] - 9, np.sin(x[:, 0])))
    assert line.predict([[100]])[0] == pytest.approx(191, rel=0.1)
    assert coverage(line, [[100], [-50]], [191, -109]) == 1
    far = np.linspace(15, 60, 40)
    assert coverage(wave, far[:, None], np.sin(far)) > 0.9


@pytest.mark.parametrize("kind", [sksva.PBPClassifier, sksva.GrowingMLPClassifier])
def test_copies_of_rows_are_not_learned_by_heart_and_leave_new_rows_in_doubt(kind):
    rng = np.random.default_rng(0)
    X, y, drawn = rng.normal(size=(800, 5)), rng.integers(2, size=800), rng.integers(400, size=1200)
    seen = []
    for seed in range(4):
        model = quick(kind, random_state=seed).fit(X[drawn], y[drawn])
        seen.append(log_loss(y[drawn], model.predict_proba(X[drawn])))
        assert log_loss(y[400:], model.predict_proba(X[400:])) < 0.74
    assert np.mean(seen) > 0.55  # chance is 0.69


@pytest.mark.parametrize("kind", HEADLINE)
def test_subjects_that_only_their_traits_name_are_covered_and_share_their_draws(kind):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(260), 10)
    X = np.c_[rng.normal(size=(260, 3))[who], rng.normal(size=2600)]
    y = X[:, 0] + X[:, 3] + rng.normal(size=260)[who] + rng.normal(0, 0.3, 2600)
    model = quick(kind).fit(X[:800], y[:800])
    assert 0.83 < coverage(model, X[800:], y[800:]) < 0.97
    means = model.sample_y(X[800:], 200, 0, joint=True).reshape(180, 10, -1).mean(axis=1)
    assert means.std(axis=1).mean() == pytest.approx(1, rel=0.3)  # independent rows would give 0.33


def visits(who, seed):
    """Return visits of subjects whose traits are columns, and whose own effect has a std of 2."""
    fixed, rng = np.random.default_rng(0).normal(size=(400, 4))[who], np.random.default_rng(seed)
    X = np.c_[fixed[:, :3], rng.normal(size=len(who))]
    return X, X[:, 0] + X[:, 3] + 2 * fixed[:, 3] + rng.normal(0, 0.3, len(who))


@pytest.mark.parametrize("split", ["later visits", "crossing groups", "then a stream"])
def test_new_subjects_are_covered_though_known_ones_were_held_out_or_came_again(split):
    who, model = np.repeat(np.arange(150), 6), quick(sksva.PBPRegressor)
    if split == "later visits":
        X_val, y_val = visits(who, 2)
        model.fit(*visits(who, 1), X_val=X_val, y_val=y_val)
    elif split == "crossing groups":
        model.fit(*visits(who, 1), groups=np.arange(900) % 6)
    else:
        model.fit(*visits(who, 1)).partial_fit(*visits(who[::9], 2))
    new = visits(np.repeat(np.arange(150, 400), 3), 3)
    assert 0.83 < coverage(model, *new) < 0.97
    assert rmse(model, *new) < 2.3
    assert all(len(getattr(term, "keys", ())) <= 1 for term in model._fitted.terms)


def test_held_out_rows_keep_a_wrong_debiasing_line_out(monkeypatch):
    X, y = make_friedman1(600, 6, noise=0.5, random_state=0)
    lines = after.residual_lines
    monkeypatch.setattr(after, "residual_lines", lambda *given: [own + 1 for own in lines(*given)])
    assert quick(sksva.PBPRegressor).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


def test_cells_follow_a_pattern_too_fine_for_the_network():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (4000, 2))
    y = rng.normal(size=(10, 10))[tuple(X.astype(int).T)] + rng.normal(0, 0.1, 4000)
    on, off = (
        quick(sksva.PBPRegressor, direct_layer=own).fit(X[:3000], y[:3000]) for own in (True, False)
    )
    assert rmse(on, X[3000:], y[3000:]) < 0.7 * rmse(off, X[3000:], y[3000:])
    assert 0.85 < coverage(on, X[3000:], y[3000:]) < 0.96


def test_a_model_keeps_no_row_s_cells():
    X, y = make_friedman1(100, 6, noise=1, random_state=0)
    model = sksva.PBPRegressor(random_state=0).fit(X, y)
    saved, inputs = pickle.dumps(model), model._fitted.encoder.transform(X)
    for cells in (X, X.astype("f"), inputs, inputs.astype("f")):
        assert not any(row.tobytes() in saved for row in cells)


def test_no_cliff_at_any_number_of_rows():
    X, y = make_friedman1(2400, 6, noise=0.3, random_state=0)
    errors = [
        rmse(sksva.PBPRegressor(random_state=0).fit(X[:n], y[:n]), X[400:], y[400:])
        for n in (120, 249, 251, 400)
    ]
    assert (np.diff(np.log(errors)) < 0.1).all()


def recipes(which, seed):
    """Return tests of recipes at several ages. A recipe's own effect is slight beside its mix's."""
    fixed, rng = np.random.default_rng(0).normal(size=(500, 4))[which], np.random.default_rng(seed)
    X = np.c_[fixed[:, :3], rng.normal(size=len(which))]
    return X, 4 * X[:, 0] + 2 * X[:, 3] + 0.7 * fixed[:, 3] + rng.normal(0, 0.3, len(which))


def test_subjects_that_hardly_differ_are_learned_as_rows_and_new_ones_are_covered():
    known = np.repeat(np.arange(100), 8)
    model = sksva.PBPRegressor(random_state=0).fit(*recipes(known, 1))
    assert rmse(model, *recipes(known, 2)) < 0.55  # without their own effects, it would be 0.76
    assert 0.8 < coverage(model, *recipes(np.repeat(np.arange(100, 500), 2), 3)) < 0.97
