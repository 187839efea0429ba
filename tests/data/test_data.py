"""Scaling and splitting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.model_selection import KFold

from sksva._columns.base import Style
from sksva._columns.encoder import Encoder
from sksva._columns.numbers import Numbers
from sksva._data.moments import Moments, quantiles
from sksva._data.rows import Rows
from sksva._data.splits import Splitter

SEEDS = st.integers(0, 10_000)


def auto_scaler(X):
    return Encoder.fit(X, np.ones(len(X)), Style("auto", reshapes=True))


@given(SEEDS, st.integers(1, 19))
def test_weighted_summaries_equal_those_of_repeated_rows(seed, cut):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(20, 3)) * (rng.random((20, 3)) < 0.6), rng.integers(1, 4, 20)
    repeated, levels = X.repeat(weight, axis=0), np.array([0.011, 0.503, 0.987])
    merged = Moments.of(X[:cut], weight[:cut]).merged(Moments.of(X[cut:], weight[cut:]))
    for moments in (Moments.of(X, weight), Moments.of(sparse.csr_array(X), weight), merged):
        assert_allclose(
            [moments.mean, moments.std], [repeated.mean(axis=0), repeated.std(axis=0)], atol=1e-12
        )
    assert_array_equal(
        quantiles(X, weight, levels), np.quantile(repeated, levels, axis=0, method="inverted_cdf")
    )


@given(SEEDS, st.floats(0.1, 4), st.sampled_from([-1, 1]), st.booleans())
def test_scaling_is_increasing_and_straight_outside_the_data(seed, skew, sign, wild):
    X = sign * np.exp(skew * np.random.default_rng(seed).normal(size=(200, 1)))
    X[0] *= 1000 if wild else 1
    scaler, span = auto_scaler(X), np.ptp(X)
    assert (np.diff(scaler.transform(np.sort(X, axis=0))[:, 0]) > 0).all()
    for edge, side in ((X.min(), -1), (X.max(), 1)):
        steps = np.diff(scaler.transform(edge + side * span * np.arange(4)[:, None])[:, 0]) * side
        assert steps[0] > 0
        assert_allclose(steps, steps[0], rtol=1e-6)


def test_clean_columns_are_only_standardised_and_messy_ones_are_mended():
    clean = np.random.default_rng(0).normal(size=(1000, 3))
    assert_allclose(auto_scaler(clean).transform(clean), stats.zscore(clean))
    messy = np.column_stack([np.exp(clean[:, 0]), -np.exp(2 * clean[:, 1]), clean[:, 2]])
    messy[0, 2] = 1e5
    scaled = auto_scaler(messy).transform(messy)
    assert np.abs(scaled).max() < 7
    for column in range(3):
        assert abs(np.corrcoef(scaled[1:, column], clean[1:, column])[0, 1]) > 0.98
        assert scaled[1:, column].std() == pytest.approx(1, rel=0.15)


@given(SEEDS, st.integers(1, 99))
def test_sparse_counts_keep_their_size_in_any_units_and_batches(seed, cut):
    rng = np.random.default_rng(seed)
    counts = np.zeros((100, 3))
    counts[rng.choice(100, 4, replace=False)] = [[1, 1, 1], [1, 2, 1], [1, 5, 2], [1, -1, 80]]
    X, ones = sparse.csr_array(counts * rng.lognormal(0, 5, 3)), np.ones(100)
    moments = Moments.of(X[:cut], ones[:cut]).merged(Moments.of(X[cut:], ones[cut:]))
    scaled = Numbers.linear(moments, "auto", False).transform(X)
    assert_allclose(scaled.toarray(), counts / [1, 1, 10])


@given(SEEDS, st.booleans(), st.booleans(), st.booleans())
def test_repeats_and_groups_never_straddle_a_split(seed, grouped, stratify, is_sparse):
    rng = np.random.default_rng(seed)
    source = rng.integers(60, size=90)
    X = rng.normal(size=(60, 2)).astype(np.float32)[source]
    rows = Rows(
        sparse.csr_array(X) if is_sparse else X,
        (source[:, None] % 3).astype(np.float32),
        np.ones(90, np.float32),
    )
    groups = rng.integers(300, size=90) if grouped else None
    splitter = Splitter(rows, groups, stratify, seed)
    own, users = splitter.folds(4) + splitter.holdout(0.3), splitter.mended(KFold(3).split(X))
    assert len(own) == 5
    for train, held in own + users:
        assert_array_equal(np.sort(np.append(train, held)), np.arange(90))
        assert not set(source[train]) & set(source[held])
    for train, held in own if grouped else ():
        assert not set(groups[train]) & set(groups[held])
