"""Muon against the singular value decomposition, and the shifts of images against SciPy's."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import data_for, quick

import sksva
from sksva._backprop.defaults import first_filters
from sksva._network.architecture import Architecture
from sksva._network.muon import muon_step, orthogonalised
from sksva._network.passes import shifted


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 12), st.floats(1e-6, 1e6))
def test_the_singular_vectors_stay_and_the_values_go_to_about_one(seed, m, n, size):
    rng = np.random.default_rng(seed)
    left, _, right = np.linalg.svd(rng.normal(size=(2, m, n)), full_matrices=False)
    matrices = size * (left * rng.uniform(0.1, 1, (2, 1, min(m, n)))) @ right
    inner = left.mT @ orthogonalised(torch.tensor(matrices)).numpy() @ right.mT
    values = inner.diagonal(axis1=1, axis2=2)
    assert_allclose(inner, values[..., None] * np.eye(min(m, n)), atol=1e-8)
    assert_allclose(values, 1, atol=0.35)


def test_networks_on_a_leading_axis_step_as_they_would_alone():
    network, rng = Architecture((3, 5, 4, 2), "silu", 2), np.random.default_rng(0)
    *state, gradient = torch.tensor(rng.random((4, 2, network.size)))
    alone, rate = [[part[n].clone() for part in state] for n in range(2)], torch.tensor(0.01)
    muon_step(network, tuple(state), gradient, torch.tensor(3.0), rate)
    for number, parts in enumerate(alone):
        muon_step(network, tuple(parts), gradient[number], torch.tensor(3.0), rate)
        assert_allclose(torch.stack(parts), torch.stack(state)[:, number])


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", [sksva.BackpropMLPRegressor, sksva.GrowingMLPClassifier])
def test_muon_trains_dense_networks(kind):
    model = quick(kind, solver="muon", direct_layer=False).fit(*data_for(kind, n=200))
    assert model.score(*data_for(kind, seed=1)) > 0.85


@given(st.integers(-3, 3), st.integers(-3, 3))
def test_shifted_images_are_scipy_s(down, right):
    images = np.random.default_rng(0).random((2, 3, 4, 5))
    network = Architecture((3, 2, 2), "relu", image=(4, 5))
    found = shifted(network, torch.tensor(images).flatten(1), torch.tensor([down, right]))
    wanted = ndimage.shift(images, (0, 0, down, right), order=0, mode="nearest")
    assert_array_equal(found, wanted.reshape(2, -1))


def test_larger_images_get_more_layers():
    depths = [len(first_filters((side, side))) for side in (2, 8, 28, 32, 64)]
    assert depths == [2, 2, 3, 3, 4]


@pytest.mark.slow
def test_shifts_teach_a_network_shapes_in_places_where_it_never_saw_them():
    def crosses_and_boxes(corner, rng):
        labels, images = np.arange(120) % 2, rng.normal(0, 0.3, (120, 1, 28, 28))
        cross = np.eye(7) + np.eye(7)[::-1]
        box = np.pad(np.zeros((3, 3)), 1, constant_values=1)
        place = slice(corner, corner + 7)
        images[:, 0, place, place] += np.where(labels[:, None, None], cross, np.pad(box, 1))
        return images, labels

    rng = np.random.default_rng(0)
    seen, moved = crosses_and_boxes(9, rng), crosses_and_boxes(11, rng)
    fits = [
        sksva.GrowingCNNClassifier(max_shift=shift, random_state=0).fit(*seen)
        for shift in ("auto", 0)
    ]
    with_shifts, without = (fit.predict_proba(moved[0])[np.arange(120), moved[1]] for fit in fits)
    assert with_shifts.mean() > max(0.9, without.mean())
    assert (np.array(fits[0].hidden_layer_sizes_) <= [16, 32, 64]).all()


@pytest.mark.slow
def test_pruning_an_easy_problem_s_filters_makes_no_huge_weights():
    X, y = np.random.default_rng(0).normal(size=(60, 1, 32, 32)), np.arange(60) % 2
    X[y == 1] += 0.5
    model = sksva.GrowingCNNClassifier(random_state=0).fit(X, y)
    assert np.abs(model._fitted.posterior.weights).max() < 40
    assert model.score(X, y) == 1
