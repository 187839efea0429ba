import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from support import COMPILED, likelihood_and_rows

from sksva import BackpropMLPRegressor, GrowingCNNClassifier, GrowingMLPRegressor
from sksva._backprop.growth import Growth
from sksva._backprop.pruning import prune
from sksva._backprop.surgery import only_units, with_units
from sksva._backprop.training import Snapshot
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective
from sksva._network.optimiser import Descent
from sksva._network.passes import forward

X, y = make_friedman1(600, noise=0.5, random_state=0)


def grown(**parameters):
    settings = {
        "initial_layer_sizes": (2,),
        "max_iter": 150,
        "error_bars": False,
        "random_state": 0,
    }
    return GrowingMLPRegressor(**settings | parameters).fit(X, y)


def random_snapshot(hidden, image=None):
    network = Architecture((2, *hidden, 2), "relu", 2, image)
    vectors = torch.tensor(
        np.random.default_rng(0).normal(size=(3, network.size)), dtype=torch.float32
    )
    return Snapshot(network, Descent(vectors[0], vectors[1], vectors[2] ** 2, 9))


def outputs(snapshot, x):
    return forward(snapshot.architecture, snapshot.state.weights, x.double())[0]


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 3), st.booleans(), st.data()
)
def test_new_units_change_nothing_and_removing_them_restores_the_optimiser(
    hidden, count, convolves, data
):
    layer, before = (
        data.draw(st.integers(0, len(hidden) - 1)),
        random_snapshot(hidden, (5, 4) if convolves else None),
    )
    after = with_units(before, layer, torch.ones(before.architecture.shapes[layer][0], count))
    x = torch.linspace(-2, 2, 3 * (40 if convolves else 2)).reshape(3, -1).sin()
    assert after.architecture.hidden[layer] == hidden[layer] + count
    assert_allclose(outputs(after, x), outputs(before, x), atol=1e-9)
    restored = only_units(after, layer, torch.arange(hidden[layer]))
    assert (restored.architecture, restored.state.steps) == (before.architecture, 9)
    assert_array_equal(torch.stack(restored.state.tensors), torch.stack(before.state.tensors))


def test_a_duplicate_unit_is_merged_into_its_twin():
    likelihood, rows = likelihood_and_rows("gaussian", n=200, d=2)
    snapshot = random_snapshot((4,))
    first = snapshot.architecture.layers(snapshot.state.weights)[0]
    first[:] = torch.tensor([[1.0, -1, 0, 2], [0, 1, -1, 0], [0.2, 0.3, 0.1, 0.4]])
    x = torch.tensor(rows.X)
    rows.y[:] = outputs(snapshot, x)
    smaller, rise = prune(
        Objective(snapshot.architecture, likelihood, rows, COMPILED), snapshot, 0, gamma=0.1
    )
    assert smaller.architecture.hidden == (3,)
    assert abs(rise) < 0.01
    assert_allclose(outputs(smaller, x), outputs(snapshot, x), atol=0.01)


def test_a_rejected_proposal_is_rolled_back_exactly(monkeypatch):
    states = {"before": [], "after": []}
    add, record = Growth._add, Growth._record

    def spy(method, key):
        def run(self, *arguments):
            states[key].append(
                (self.trainer.state.steps, torch.stack(self.trainer.state.tensors).tolist())
            )
            method(self, *arguments)

        return run

    monkeypatch.setattr(Growth, "_add", spy(add, "before"))
    monkeypatch.setattr(Growth, "_record", spy(record, "after"))
    assert grown(gamma=1e9, prune=False).growth_history_["action"].tolist() == ["reject"] * 2
    assert states["before"] == states["after"]


@pytest.mark.parametrize("initial", [(2,), (3, 3), (4, 4, 4)])
def test_the_history_accounts_for_every_unit(initial):
    model = grown(initial_layer_sizes=initial, max_units=20, max_iter=400)
    sizes, history = np.array(initial), model.growth_history_
    for _, action, layer, units, gain, charge, after in zip(*history.values(), strict=True):
        assert (gain > charge) == (action == "accept")
        sizes[layer] += {"accept": units, "reject": 0, "remove": -units}[action]
        assert_array_equal(after, sizes)
    assert model.hidden_layer_sizes_ == tuple(sizes)
    assert "accept" in history["action"]
    assert history["hidden_layer_sizes"].max() <= 20
    assert model.n_parameters_ == sum(p.numel() for p in model.to_torch().parameters())
    assert model.score(X, y) > 0.9


def test_a_larger_gamma_gives_a_smaller_network():
    sizes = [grown(gamma=gamma).hidden_layer_sizes_[0] for gamma in (0.1, 10, 1000)]
    assert sizes[0] > sizes[1] > sizes[2] == 1


def test_the_threshold_rule_follows_algorithm_2():
    model = grown(growth_rule="threshold", gamma=30, growth_step=9, growth_decay=1, prune=False)
    history, gains = model.growth_history_, -np.diff(model.history_["loss"][:10]) * len(X)
    assert history["units"].tolist() == list(range(9, 0, -1))
    assert_allclose(history["gain"], gains)
    assert_array_equal(history["action"], np.where(gains > 30, "accept", "skip"))
    assert model.hidden_layer_sizes_ == (2 + history["units"][gains > 30].sum(),)


@pytest.mark.parametrize(
    "parameters",
    [{"solver": "sgd"}, {"dropout": 0.1}, {"learning_rate": "constant"}, {"early_stopping": True}],
    ids=str,
)
def test_training_options(parameters):
    model = grown(**parameters)
    assert model.score(X, y) > 0.7
    assert not np.allclose(model.predict(X), grown().predict(X))


def test_early_stopping_keeps_the_best_network():
    model = BackpropMLPRegressor(
        alpha=0, n_iter_no_change=5, max_iter=2000, direct_layer=False, random_state=0
    )
    errors = model.fit(X[:40], y[:40], X_val=X[40:], y_val=y[40:]).history_["validation_error"]
    assert errors.argmin() == len(errors) - 6
    assert np.mean((model.predict(X[40:]) - y[40:]) ** 2) / y[:40].var() == pytest.approx(
        errors.min(), rel=1e-4
    )


@pytest.mark.parametrize("hidden", [(60,), (30, 30)])
def test_group_lasso_removes_dead_units(hidden):
    model = BackpropMLPRegressor(
        hidden_layer_sizes=hidden, group_lasso=0.01, error_bars=False, random_state=0
    ).fit(X, y)
    assert sum(model.hidden_layer_sizes_) < 40
    assert model.n_parameters_ == model._fitted.posterior.weights.size - 1
    assert model.score(X, y) > 0.9


def test_the_cnn_takes_images_or_flat_rows_and_can_stay_fixed():
    flat, labels = (part[:500] for part in load_digits(return_X_y=True))
    images, settings = (
        flat.reshape(-1, 1, 8, 8),
        {"max_iter": 20, "initial_layer_sizes": (3, 3), "random_state": 0},
    )
    model = GrowingCNNClassifier(**settings).fit(images, labels)
    assert sum(model.hidden_layer_sizes_) > 6
    assert model.score(images, labels) > 0.9
    twin = GrowingCNNClassifier(image_shape=(1, 8, 8), **settings).fit(flat, labels)
    assert_array_equal(twin.predict_std(flat), model.predict_std(images.tolist()))
    assert_allclose(
        model.to_torch()(torch.tensor(images)).detach(), model.predict_proba(flat), atol=1e-9
    )
    fixed = GrowingCNNClassifier(image_shape=(8, 8), growth_rule="none", **settings)
    assert make_pipeline(MinMaxScaler(), fixed).fit(flat, labels)[1].hidden_layer_sizes_ == (3, 3)
    for call, message in [
        (lambda: model.predict(images.reshape(-1, 1, 4, 16)), "images of shape"),
        (lambda: model.fit(images[:, 0], labels), r"\[:, None\]"),
        (lambda: twin.fit(flat[:, :60], labels), "image_shape.*60 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
