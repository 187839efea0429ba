"""What a pickle and a module keep of the training rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import CLASSES, CLASSIFIERS, HEADLINE, STREAMING, data_for, quick

import sksva

pytestmark = pytest.mark.usefixtures("light")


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
    assert model._fitted.encoder.is_advised.any()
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
