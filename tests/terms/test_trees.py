"""The boosted trees: their mathematics against scikit-learn's, and what they do for a fit."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor
from support import quick

import sksva
from sksva._data.rows import Rows
from sksva._fit import boosting
from sksva._fit.before_network import DenseFit
from sksva._fit.problem import Problem
from sksva._likelihoods import Logistic
from sksva._predictive.posterior import Outputs
from sksva._terms.base import Query
from sksva._terms.trees import Forest, Trees
from sksva.inspection import summary

seeds = st.integers(0, 10_000)
LOGISTIC = Logistic(np.zeros(1))


def diagnoses(n, seed=0, cut=1.0):
    """A class that one row in twenty has, by three thresholds."""
    X = np.random.default_rng(seed).normal(size=(n, 8))
    return X, (X[:, 0] > cut) & (X[:, 1] < 0.2) & (X[:, 2] > -0.1)


def problem_of(X, y, **fields):
    rows = Rows(X.astype("f"), y[:, None].astype("f"), np.ones(len(y), "f"))
    return Problem(rows, LOGISTIC, np.random.default_rng(0), **fields)


def trees_of(model):
    (trees,) = (term for term in model._fitted.terms if isinstance(term, Trees))
    return trees


@given(seeds, st.integers(2, boosting.N_LEAVES))
def test_listed_splits_part_new_rows_as_scikit_learn_s_tree_does(seed, n_leaves):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 3)).round(2)
    bins = np.floor(x * boosting.BINS_PER_UNIT + boosting.BIN_OFFSET).astype("f")
    model = DecisionTreeRegressor(max_leaf_nodes=n_leaves, random_state=0)
    tree = boosting._listed(model.fit(bins[:100], rng.normal(size=100)).tree_, bins)
    forest = Forest(*(array[:, None] for array in tree[:3]))
    leaves, nodes = forest.formula(x)[:, 0], model.apply(bins)
    assert_array_equal(leaves[:, None] == leaves, nodes[:, None] == nodes)
    assert_array_equal(forest.compiled(x)[:, 0], leaves)
    assert_array_equal(tree.leaves, leaves)


def test_a_tree_s_gains_add_up_to_its_leaves_gain_over_its_root():
    rng, parents = np.random.default_rng(0), np.array([[0], [0], [1], [-1]])
    sums = np.stack([rng.normal(size=(1, 5, 2)), rng.uniform(1, 2, (1, 5, 2))], axis=-1)
    sums[:, 4] = 0

    def saved(pulls, curvature):
        step = pulls[0] / (curvature[0] + boosting.RIDGE)
        return step * pulls[1] - step**2 * curvature[1] / 2

    wanted = sum(saved(*leaf.T) for leaf in sums[0]) - saved(*sums[0].sum(axis=0).T)
    assert boosting._gains(parents, sums).sum() == pytest.approx(wanted)


def test_a_row_s_own_label_does_not_reach_its_held_out_output():
    X, y = diagnoses(600)
    problem = problem_of(X, np.random.default_rng(1).permutation(X[:, 0] > 0))
    boosted = boosting.boost(problem)
    unseen = boosted.held_out(replace(problem.data, position=np.arange(600)))[0][:, 0]
    labels = problem.data.y[:, 0]
    assert np.corrcoef(boosted.term.whole(X)[0][:, 0], labels)[0, 1] > 0.3
    assert abs(np.corrcoef(unseen, labels)[0, 1]) < 0.12
    assert boosted.unexplained > 0.95 > 0.3 > boosting.boost(problem_of(X, y)).unexplained


def test_the_user_s_folds_keep_their_groups_from_a_booster():
    (X, y), groups = diagnoses(300), np.arange(300) // 10
    folds = boosting.boost(problem_of(X, y, cv=list(GroupKFold(6).split(X, y, groups)))).folds
    assert (np.ptp(folds.reshape(30, 10), axis=1) == 0).all()


def test_no_leaf_of_under_five_subjects_has_a_value():
    rng, subjects = np.random.default_rng(0), np.arange(600) // 10
    X = np.c_[rng.normal(size=(60, 2))[subjects], rng.normal(size=600)]
    trees = boosting.boost(problem_of(X, X[:, 0] * X[:, 1] > 0), subjects).term
    leaves = trees.forest.leaves(X)
    counts = [len(set(subjects[(leaves == n).any(axis=1)])) for n in range(len(trees.values))]
    assert np.min(counts, where=trees.values[:, 0] != 0, initial=99) >= 5
    assert 0 < np.count_nonzero(trees.values) < np.count_nonzero(counts)


def test_draws_have_the_term_s_moments_and_few_rows_leave_a_leaf_unsure():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(800, 2)), rng.normal(9, 0.1, (16, 2))]
    y = rng.random(816) < special.expit(np.where(X[:, 0] > 5, 3, 0))
    trees = replace(boosting.boost(problem_of(X, y)).term, share=0.5)
    query = Query(None, np.array([[0.0, 0], [9, 9]]), LOGISTIC)
    mean, variance, *_ = trees.moments(query, None)
    drawn = trees.draws(query, Outputs(np.zeros((4000, 2, 1)), None, np.zeros((1, 1, 0)))).mean
    assert_allclose(drawn.mean(axis=0), mean, atol=0.03)
    assert_allclose(drawn.var(axis=0), variance, rtol=0.1)
    assert variance[1] > variance[0]


def test_a_first_leaf_s_precision_and_value_are_those_of_its_rows_log_odds():
    X, y = diagnoses(400, cut=-1)
    boosted = boosting.boost(problem_of(X, y))
    trees, chance = boosted.term, special.expit(boosted.term.start[0])
    assert chance == pytest.approx(y.mean(), abs=0.002)
    leaves, seen = trees.forest.leaves(X)[:, 0], boosted.folds != 0
    counts, sums = (np.bincount(leaves[seen], w, 16) for w in (None, y[seen] - chance))
    assert_allclose(trees.precisions[:16], boosting.RIDGE + counts * chance * (1 - chance), 1e-5)
    steps = (sums / trees.precisions[:16]).clip(-4, 4)
    assert_allclose(trees.values[:16, 0], boosting.RATE * steps / boosted.n_folds, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["PBP", "LangevinMLP", "GrowingMLP"])
def test_a_rule_that_few_rows_meet_is_learned_and_the_summary_shows_by_what(family):
    (X, y), (new, labels) = diagnoses(1500), diagnoses(4000, 1)
    kind = getattr(sksva, family + "Classifier")
    model, plain = (kind(direct_layer=on, random_state=0).fit(X, y) for on in ("auto", False))
    peer = HistGradientBoostingClassifier(random_state=0).fit(X, y)
    losses = [log_loss(labels, fit.predict_proba(new)) for fit in (model, peer)]
    assert losses[0] < min(0.02, losses[1])
    assert "trees" in str(summary(model))
    assert "trees" not in str(summary(plain))
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(new), model.predict_proba(new)
    )


@pytest.mark.slow
def test_in_a_stream_the_leaves_learn_and_stale_trees_lose_their_share():
    model = sksva.PBPClassifier(random_state=0).fit(*diagnoses(1000))
    before, rng = trees_of(model), np.random.default_rng(0)
    for seed in range(1, 4):
        model.partial_fit(*diagnoses(500, seed))
    assert (trees_of(model).precisions >= before.precisions).all()
    assert (trees_of(model).values != before.values).any()
    assert model.score(*diagnoses(4000, 9)) > 0.99
    for _ in range(10):
        model.partial_fit(X := rng.normal(size=(500, 8)), X[:, 0] + X[:, 1] < 0)
    assert trees_of(model).share < before.share / 2
    assert 0 <= model._fitted.replaced_share <= 1 + 1e-6


@pytest.mark.slow
def test_under_forward_splits_a_walk_is_fitted_and_the_trees_get_no_share():
    rng = np.random.default_rng(2)
    X = np.c_[np.arange(900), rng.normal(size=(900, 2))]
    y = 0.3 * rng.normal(size=900).cumsum() + X[:, 1] + 0.3 * rng.normal(size=900)
    model = sksva.PBPRegressor(cv=TimeSeriesSplit(5), random_state=0).fit(X[:770], y[:770])
    assert model.score(X[:770], y[:770]) > 0.8
    assert "trees" not in summary(model).blocks


def test_rows_that_the_user_never_holds_out_still_have_a_booster_that_never_saw_them():
    splits = list(PredefinedSplit(np.where(np.arange(300) < 240, -1, 0)).split())
    folds = boosting.boost(problem_of(*diagnoses(300), cv=splits)).folds
    assert set(folds[:240]) == {0, 1, 2, 3}
    assert len(set(folds[240:])) == 1


@pytest.mark.slow
def test_a_precise_target_leaves_another_its_steps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 4))
    steps = 2.0 * ((X[:, 0] > 0.3) & (X[:, 1] < 0.5)) + (X[:, 2] > 1)
    y = np.c_[steps, X[:, 3]] + rng.normal(0, [0.2, 0.001], (1400, 2))
    model = sksva.PBPRegressor(random_state=0).fit(X[:400], y[:400])
    assert model._fitted.encoder.is_derived.any()
    assert np.std(model.predict(X[400:])[:, 0] - steps[400:]) < 0.33


@pytest.mark.parametrize("size", [1, 1e4])
def test_one_wild_row_does_not_hide_what_the_trees_gain(monkeypatch, size):
    rng, calls, would_gain = np.random.default_rng(0), [], DenseFit.would_gain
    monkeypatch.setattr(DenseFit, "would_gain", lambda *given: calls.append(given))
    X = rng.normal(size=(1000, 3))
    quick(sksva.PBPRegressor).fit(X, (X[:, :2] > 0).all(axis=1) + rng.normal(0, 0.1, 1000))
    ((dense, mean),) = calls
    for sign in (-1, 1):
        assert would_gain(dense, mean + sign * size * (np.arange(1000) == 7)[:, None])
