"""Whole fits on a pretend device, and CUDA against the CPU where there is one."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from pretend import DEVICE, pretend_device
from scipy import sparse
from sklearn.datasets import load_digits
from support import (
    CLASSES,
    CPU,
    HEADLINE,
    LOSSES,
    STREAMING,
    TILTS,
    answers,
    data_for,
    in_support,
    likelihood_and_rows,
    quick,
)

import sksva
from sksva._adf import defaults
from sksva._adf.batched import filter_batch
from sksva._adf.belief import Belief
from sksva._adf.filtering import Filter
from sksva._adf.layout import Layout
from sksva._data.batches import DeviceRows, _DeviceShuffler
from sksva._data.rows import Shuffler
from sksva._engines import choice, replay
from sksva._engines.choice import Engine
from sksva._likelihoods import REGRESSION
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective

pytestmark = pytest.mark.usefixtures("light")

CUDA = torch.device("cuda", 0)


@pytest.fixture
def counts(monkeypatch):
    monkeypatch.setattr("sksva._mcmc.defaults.LEAST_START", 40)
    with pretend_device() as counts:
        yield counts


def assert_fits_there(model, X, y, counts, least=0.5):
    """Fit and predict on the device. A pickle then predicts the same on the CPU."""
    before = counts["operations"]
    model.set_params(device=DEVICE).fit(X, y)
    assert counts["operations"] > before + 1000
    assert model.score(X, y) > least
    expected, draws = answers(model, X), model.sample_functions(X[:5], 2, random_state=0)
    loaded = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert_allclose(answers(loaded, X), expected, rtol=1e-3, atol=1e-4)  # its loop is in float32
    assert_allclose(loaded.sample_functions(X[:5], 2, random_state=0), draws, rtol=1e-2, atol=1e-3)


def short(kind, **parameters):
    """Return an estimator that makes few steps, since each operation here runs through Python."""
    steps = {"PBP": 3, "EBP": 3, "Lan": 20, "Ham": 4}.get(kind.__name__[:3], 10)
    return quick(kind, **{"max_iter": steps, **parameters})


@pytest.mark.parametrize("kind", CLASSES)
def test_every_estimator_fits_and_predicts_on_a_device(counts, kind):
    assert_fits_there(short(kind), *data_for(kind), counts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [(sksva.BackpropMLPRegressor, name) for name in REGRESSION]
    + [(sksva.PBPRegressor, name) for name in REGRESSION if name in TILTS],
)
def test_every_likelihood_s_gradient_and_tilt_run_on_a_device(counts, kind, name):
    X, y = data_for(kind)
    assert_fits_there(short(kind, likelihood=name), X, in_support(name, y), counts, least=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (sksva.LangevinMLPRegressor, {"dynamics": "overdamped"}),
        (sksva.LangevinMLPRegressor, {"dynamics": "microcanonical"}),
        (sksva.BackpropMLPRegressor, {"solver": "sgd", "dropout": 0.1, "group_lasso": 0.001}),
        (sksva.EBPClassifier, {"weights": "binary", "softmax": "log_bound"}),
        (sksva.PBPRegressor, {"effort": 2}),
    ],
)
def test_options_work_on_a_device(counts, kind, parameters):
    assert_fits_there(short(kind, **parameters), *data_for(kind), counts)


@pytest.mark.slow
@pytest.mark.parametrize("kind", HEADLINE)
def test_sparse_rows_fit_on_a_device(counts, monkeypatch, kind):
    monkeypatch.setattr(choice, "MAX_DENSIFIED", 0)
    X, y = data_for(kind)
    assert_fits_there(short(kind), sparse.csr_array(X), y, counts)


@pytest.mark.slow
def test_images_fit_on_a_device(counts):
    X, y = load_digits(return_X_y=True)
    model = sksva.GrowingCNNClassifier(image_shape=(8, 8), max_iter=10, max_shift=1, random_state=0)
    assert_fits_there(model, X[:300], y[:300], counts)


@pytest.mark.parametrize("kind", [kind for kind in STREAMING if "Regressor" in kind.__name__])
def test_a_stream_goes_on_on_a_device(counts, kind):
    (X, y), model = data_for(kind, n=300), short(kind, device=DEVICE)
    first = model.fit(X[:30], y[:30]).predict(X)
    before = counts["operations"]
    model.partial_fit(X[30:], y[30:])
    assert counts["operations"] > before + 500
    assert np.std(model.predict(X) - y) < np.std(first - y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "few", "many"),
    [
        (sksva.PBPRegressor, {"batch_size": 16}, {"batch_size": 2}),
        (sksva.PBPClassifier, {"batch_size": 16}, {"batch_size": 2}),
        (sksva.BackpropMLPRegressor, {"batch_size": 40}, {"batch_size": 10}),
        (sksva.BackpropMLPClassifier, {"solver": "muon"}, {"solver": "muon", "batch_size": 10}),
        (sksva.LangevinMLPRegressor, {"max_iter": 12}, {"max_iter": 120}),
        (sksva.HamiltonianMLPRegressor, {"n_leapfrog": 2}, {"n_leapfrog": 12}),
    ],
)
def test_more_steps_bring_no_more_waits_or_uploads(kind, few, many):
    found = []
    for parameters in (few, many):
        with pretend_device() as counts:
            short(kind, device=DEVICE, **parameters).fit(*data_for(kind))
        found.append(counts)
    assert found[1]["operations"] > found[0]["operations"] + 2000
    assert (found[1]["waits"], found[1]["uploads"]) == (found[0]["waits"], found[0]["uploads"])


def test_the_pretend_device_refuses_what_a_real_one_does(counts):
    there = torch.tensor([1.0, 2.0], device=DEVICE)
    assert (there + 1).cpu().tolist() == [2, 3]
    assert (counts["uploads"], counts["waits"]) == (1, 1)
    with pytest.raises(RuntimeError, match="mixes devices"):
        there + torch.ones(2)
    with pytest.raises(RuntimeError, match="generator"):
        there.normal_(generator=torch.Generator(CPU))
    with pytest.raises((RuntimeError, TypeError), match="numpy"):
        there.numpy()


def rows_for(name, is_sparse, d=5):
    likelihood, rows = likelihood_and_rows(name, d=d)
    return likelihood, replace(rows, X=sparse.csr_array(rows.X)) if is_sparse else rows


def objective_for(name, is_sparse=False, image=None, device=CUDA):
    likelihood, rows = rows_for(name, is_sparse, 12 if image else 5)
    network = Architecture(
        (1 if image else 5, 4, 3, likelihood.n_outputs), "silu", likelihood.n_noise, image
    )
    return Objective(network, likelihood, rows, Engine(device, False))


def filter_step(name, device=CPU):
    likelihood, rows = rows_for(name, False)
    layout = Layout((5, 4, 3, likelihood.n_outputs), 0.4)
    means, variances = (torch.ones(layout.compact.size, device=device) for _ in range(2))
    noise = torch.ones(likelihood.n_targets, 2, dtype=torch.float64, device=device)
    batch = next(
        DeviceRows(rows, device).batches(Shuffler(24, 8, np.random.default_rng(0)).take(1))
    )
    draws = torch.ones(8, likelihood.n_outputs, 10, dtype=torch.float64, device=device)
    arguments = (
        layout,
        likelihood.on(device, torch.float64),
        means,
        variances,
        noise,
        batch,
        draws,
        1.0,
    )
    return lambda: filter_batch(*arguments)


@pytest.mark.parametrize("name", ["heteroscedastic", "poisson", "softmax"])
def test_a_filter_s_step_and_a_gradient_are_one_graph_each(name):
    torch.compiler.reset()
    objective = objective_for(name, device=CPU)
    weights = torch.tensor(objective.architecture.initial(np.random.default_rng(0)))
    whole = partial(torch.compile, fullgraph=True, backend="eager")
    found = torch.empty_like(weights)
    whole(objective.batch_gradient)(weights, objective.blocks[0], 1.0, found)
    assert_allclose(found, objective.gradient(weights)[1])
    first, second = (filter_step(name) for _ in range(2))
    assert_allclose(whole(first)(), second())


@pytest.fixture
def offered(monkeypatch):
    """Let the pretend device stand for a GPU with 1 GB free, and return the probe of its memory."""
    choose = choice.choose_device
    monkeypatch.setattr(
        choice, "choose_device", lambda name: choose({"cuda": DEVICE}.get(name, name))
    )
    monkeypatch.setattr(choice, "free_gpu_memory", probe := Mock(return_value=1e9))
    return probe


def test_auto_takes_a_gpu_for_much_dense_work_that_no_loop_serves_and_that_fits(counts, offered):
    heavy = choice.Load(np.zeros((100, 10)), 1e12, 1e6, "A network", "Narrow it.")
    assert choice.choose_engine("auto", False, heavy) == Engine(DEVICE, False)
    assert choice.choose_engine("auto", False, heavy._replace(n_floats=2e8)).device == CPU
    offered.reset_mock()
    for arguments in [
        ("cpu", False, heavy),
        ("auto", True, heavy),
        ("auto", False, heavy._replace(work=1e9)),
        ("auto", False, heavy._replace(X=sparse.csr_array(heavy.X))),
    ]:
        assert choice.choose_engine(*arguments).device == CPU
    assert not offered.called  # which would start CUDA


@pytest.mark.parametrize("kind", HEADLINE)
def test_auto_leaves_a_small_network_on_the_cpu_but_not_the_wide_ones(
    counts, offered, monkeypatch, kind
):
    monkeypatch.setattr(choice, "GPU_WORK", 0)
    monkeypatch.setattr("sksva._fit.wide.WORK", 0)
    X, y = data_for(kind)
    short(kind).fit(X, y)
    assert not counts
    model = short(kind, effort=2).fit(X, y)
    assert (before := counts["operations"]) > 1000
    assert model.score(X, y) > 0.5
    assert counts["operations"] == before


def test_a_deadline_s_rehearsals_do_not_start_cuda(offered, monkeypatch):
    monkeypatch.setattr(choice, "GPU_WORK", 0)
    offered.return_value = 0
    short(sksva.PBPRegressor, effort=2, max_time=1000).fit(*data_for(None, n=200))
    assert offered.call_count == 1  # for the fit itself


@pytest.mark.gpu
@pytest.mark.parametrize(
    "model",
    [
        sksva.PBPRegressor(effort=10),
        sksva.PBPRegressor(hidden_layer_sizes=(400, 400), max_iter=4),
        sksva.BackpropMLPRegressor(hidden_layer_sizes=(400, 400)),
        sksva.LangevinMLPRegressor(hidden_layer_sizes=(400, 400), max_iter=300),
    ],
)
def test_auto_trains_large_networks_on_cuda_and_pickles_no_tensor(monkeypatch, model):
    monkeypatch.setattr(replay, "_captured", captured := Mock(wraps=replay._captured))
    X, y = data_for(None, n=2000)
    state = torch.cuda.get_rng_state()
    assert model.set_params(random_state=0).fit(X, y).score(X, y) > 0.95
    assert captured.called
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert b"torch" not in pickle.dumps(model)


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.LangevinMLPRegressor])
def test_a_device_s_chunks_leave_room_for_the_hidden_layers(kind):
    posterior = quick(kind, hidden_layer_sizes=512).fit(*data_for(kind, n=30))._fitted.posterior
    part = next(posterior.slices(np.zeros((10**6, 3)), 3, CUDA))
    count = len(posterior.outputs(torch.zeros(1, 3, dtype=torch.float64), True).mean)
    assert part.stop * count * 512 <= 2e6


def test_a_million_rows_get_an_ensemble():
    assert defaults.n_members(10**6, 20_000, 20_000) >= 4


@pytest.mark.gpu
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("is_sparse", "image"), [(False, None), (True, None), (False, (4, 3))])
def test_cuda_gradient_matches_cpu(monkeypatch, name, is_sparse, image):
    monkeypatch.setattr(choice, "MAX_DENSIFIED", 0)
    results = []
    for device in (CPU, CUDA):
        objective = objective_for(name, is_sparse, image, device)
        weights = objective.architecture.initial(np.random.default_rng(0))
        results.append(objective.gradient(torch.tensor(weights, device=device))[1].cpu())
    assert_allclose(*results, rtol=1e-2, atol=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", TILTS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_cuda_filter_matches_cpu(name, is_sparse):
    likelihood, rows = rows_for(name, is_sparse)
    layout, results = Layout((5, 4, 3, likelihood.n_outputs), 0.4), []
    for device in (CPU, CUDA):
        rng = np.random.default_rng(0)
        belief = Belief.initial(layout, likelihood, False, rng)
        Filter(layout, likelihood, rows, 8, Engine(device, False)).run(
            belief, np.arange(24), 1000, rng
        )
        results.append(np.append(belief.means, belief.variances))
    assert_allclose(*results, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", CLASSES)
def test_cuda_fit_matches_cpu_and_predicts_on_either(kind):
    X, y = data_for(kind, n=300)
    on_cpu, on_gpu = (quick(kind, device=device).fit(X, y) for device in ("cpu", "cuda"))
    assert on_gpu.score(X, y) > on_cpu.score(X, y) - 0.1
    expected = answers(on_gpu, X)
    # The CPU's compiled loop runs in float32.
    assert_allclose(answers(on_gpu.set_params(device="cpu"), X), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.gpu
def test_cuda_grows_a_convolutional_network():
    X, y = load_digits(return_X_y=True)
    model = sksva.GrowingCNNClassifier(
        image_shape=(8, 8), max_iter=12, device="cuda", random_state=0
    )
    assert model.fit(X, y).score(X, y) > 0.9


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (sksva.PBPRegressor, {"n_members": 1, "likelihood": "student_t"}),
        (sksva.PBPRegressor, {"n_members": 4, "likelihood": "heteroscedastic"}),
        (sksva.PBPRegressor, {"effort": 2}),
        (sksva.PBPClassifier, {"n_members": 4}),
        (sksva.EBPClassifier, {"weights": "binary", "softmax": "log_bound"}),
        (sksva.LangevinMLPRegressor, {"dynamics": "underdamped"}),
        (sksva.LangevinMLPRegressor, {"dynamics": "overdamped"}),
        (sksva.LangevinMLPClassifier, {"dynamics": "microcanonical"}),
        (sksva.HamiltonianMLPRegressor, {}),
        (sksva.GrowingMLPRegressor, {"dropout": 0.1}),
        (sksva.BackpropMLPClassifier, {"solver": "sgd"}),
    ]
    + [(sksva.BackpropMLPRegressor, {"likelihood": name}) for name in REGRESSION]
    + [(sksva.PBPRegressor, {"likelihood": name}) for name in REGRESSION if name in TILTS],
)
def test_replayed_steps_give_the_model_of_plain_ones(monkeypatch, kind, parameters):
    X, y = data_for(kind, n=300)
    y = in_support(parameters["likelihood"], y) if "likelihood" in parameters else y
    assert_replays_alike(monkeypatch, short(kind, device="cuda", **parameters), X, y)


@pytest.mark.gpu
def test_a_seed_gives_one_convolutional_network_on_cuda(monkeypatch):
    X, y = load_digits(return_X_y=True)
    model = sksva.GrowingCNNClassifier(image_shape=(8, 8), max_iter=8, max_shift=1, random_state=0)
    assert_replays_alike(monkeypatch, model.set_params(device="cuda"), X, y)


def assert_replays_alike(monkeypatch, model, X, y):
    monkeypatch.setattr(replay, "_captured", captured := Mock(wraps=replay._captured))
    monkeypatch.setattr(replay, "PLAIN_CALLS", 1)
    expected = answers(model.fit(X, y), X)
    assert captured.called
    monkeypatch.setattr(replay, "PLAIN_CALLS", np.inf)
    assert_allclose(answers(model.fit(X, y), X), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.gpu
def test_threads_may_capture_at_once():
    X, y = data_for(sksva.LangevinMLPRegressor, n=300)

    def fitted(_):
        return quick(sksva.LangevinMLPRegressor, device="cuda").fit(X, y).predict(X)

    with ThreadPoolExecutor(3) as pool:
        assert_allclose(list(pool.map(fitted, range(3))), [fitted(0)] * 3, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("device", [CPU, pytest.param(CUDA, marks=pytest.mark.gpu)])
def test_a_device_deals_each_row_once_in_a_pass(device):
    shuffler = _DeviceShuffler(10, 4, np.random.default_rng(0), device)
    passes = torch.cat([shuffler.take(count).rows for count in (2, 5, 2)]).reshape(3, 10).cpu()
    assert_allclose(np.sort(passes), np.tile(np.arange(10), (3, 1)))
    assert len(passes.unique(dim=0)) == 3


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_chains_on_one_axis_have_the_gradients_of_their_own_folds(monkeypatch, name, is_sparse):
    monkeypatch.setattr(choice, "MAX_DENSIFIED", 0)
    whole, rng = objective_for(name, is_sparse, device=CPU), np.random.default_rng(0)
    folds = rng.uniform(size=(24, 2)) < 0.7
    weights = torch.tensor(np.stack([whole.architecture.initial(rng) for _ in range(2)]))
    shared = whole.on_rows(replace(whole.data, folds=folds))
    apart = [whole.on_rows(whole.data.take(np.flatnonzero(own))) for own in folds.T]
    expected = [own.gradient(chain) for own, chain in zip(apart, weights, strict=True)]
    for found, wanted in zip(shared.gradient(weights), zip(*expected, strict=True), strict=True):
        assert_allclose(found, torch.stack(wanted), rtol=1e-4, atol=1e-4)
    assert shared.total_weight == pytest.approx(np.mean([own.total_weight for own in apart]))
