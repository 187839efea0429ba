"""The one rule by which held-out rows choose."""

import numpy as np
import pytest

from sksva._data.selector import Selector

SELECTOR = Selector(np.arange(300), np.arange(300, 400), np.full(100, 0.01))
NOISE = np.tile([-1.0, 1.0], 50)  # a mean over these has a standard error of 0.1


@pytest.mark.parametrize(("gain", "margin", "wins"), [(0.19, 2, 0), (0.21, 2, 1), (0.01, 0, 1)])
def test_a_rival_must_win_by_the_margin_in_standard_errors(gain, margin, wins):
    assert SELECTOR.best([0, 1], lambda own: own * (NOISE - gain), margin) == wins


def test_a_search_never_takes_a_broken_rival():
    losses = {"first": 1.0, "worse": 2.0, "broken": np.nan, "best": 0.0}
    assert SELECTOR.best(losses, lambda own: losses[own] + NOISE, 1) == "best"


def test_without_held_rows_nothing_is_tried():
    selector = Selector(np.arange(2), np.arange(0), np.zeros(0))
    assert selector.best("ab", pytest.fail, 0) == "a"
