"""Device mix-ups, caught without a GPU, and CUDA against the CPU where there is one.

Under ``FakeTensorMode`` tensors have devices and shapes but no values. So an operation on
two devices fails, and so does any wait for a value. The mode does not check convolutions
or generators, whose devices are asserted directly.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from support import CLASSES, CPU, LOSSES, TILTS, answers, data_for, likelihood_and_rows, quick
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensorMode
from torch.overrides import TorchFunctionMode

import sksva
from sksva._adf import defaults
from sksva._adf.batched import filter_batch
from sksva._adf.belief import Belief
from sksva._adf.filtering import Filter
from sksva._adf.layout import Layout
from sksva._adf.team import team_step
from sksva._data.batches import Batch, DeviceRows, _DeviceShuffler
from sksva._data.rows import Shuffler
from sksva._engines import choice
from sksva._engines import devices as _devices
from sksva._engines.choice import Engine
from sksva._mcmc.dynamics import TRANSITIONS, Motion
from sksva._mcmc.potential import Chains, Potential
from sksva._network import optimiser
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective

pytestmark = pytest.mark.usefixtures("light")

CUDA, aten = torch.device("cuda", 0), torch.ops.aten


def index(tensor, key):
    """Index through ATen, as Python's own indexing would."""
    keys = list(key) if isinstance(key, tuple) else [key]
    named = sum(k is not None and k is not Ellipsis for k in keys)
    axis, ndim = 0, tensor.ndim
    for k in keys:
        if k is Ellipsis:
            axis += ndim - named
        elif isinstance(k, int):
            tensor = tensor.select(axis, k)
        else:
            if k is None:
                tensor = tensor.unsqueeze(axis)
            elif isinstance(k, slice):
                tensor = aten.slice(tensor, axis, k.start, k.stop)
            else:
                tensor = tensor.index_select(axis, k)
            axis += 1
    return tensor


class Watcher(TorchFunctionMode):
    """Counts copies to the device, and stands in where a CPU build has no device guard."""

    def __init__(self):
        super().__init__()
        self.uploads, self.convolutions = 0, []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "tensor":
            self.uploads += 1
            dtype = getattr(torch, args[0].dtype.name)
            return torch.empty(args[0].shape, dtype=dtype, device=kwargs["device"])
        if name in ("conv2d", "convolution_backward"):
            self.convolutions += [a.device for a in args if isinstance(a, torch.Tensor)]
        if name == "__getitem__":
            return index(*args)
        if name == "uniform_":
            return args[0]
        if name == "_fused_adam_":  # which has no fake for a tensor's rate
            assert {own[0].device for own in args if own} == {kwargs["lr"].device}
            return None
        if name == "copy_":
            assert args[0].device == args[1].device
            return args[0]
        return function(*args, **kwargs)


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(choice, "MAX_DENSIFIED", 0)
    with FakeTensorMode(), Watcher() as watcher:
        yield watcher


@pytest.fixture
def generators(monkeypatch):
    """Record the device that each generator is asked for, and give a CPU one."""
    devices, real = [], torch.Generator
    monkeypatch.setattr(
        _devices.torch, "Generator", lambda device: devices.append(device) or real()
    )
    return devices


def rows_for(name, is_sparse, d=5):
    likelihood, rows = likelihood_and_rows(name, d=d)
    return likelihood, replace(rows, X=sparse.csr_array(rows.X)) if is_sparse else rows


def objective_for(name, is_sparse=False, image=None, device=CUDA):
    likelihood, rows = rows_for(name, is_sparse, 12 if image else 5)
    network = Architecture(
        (1 if image else 5, 4, 3, likelihood.n_outputs), "silu", likelihood.n_noise, image
    )
    return Objective(network, likelihood, rows, Engine(device, False))


def descend(objective, n_steps, solver="adam", device=CUDA):
    rng, weights = (
        np.random.default_rng(0),
        torch.zeros(objective.architecture.size, device=device),
    )
    schedule, rates = Shuffler(24, 8, rng).take(n_steps), np.ones(n_steps)
    state = optimiser.Descent.start(weights)
    return optimiser.descend(
        objective, state, weights + 1, schedule, rates, rng, solver, dropout=0.1
    )


def uploads(watcher, action):
    before = watcher.uploads
    assert action().device == CUDA
    return watcher.uploads - before


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("solver", "is_sparse"), [("adam", False), ("sgd", True)])
def test_optimiser_steps_neither_mix_devices_nor_wait_nor_copy(
    fake, generators, name, solver, is_sparse
):
    objective = objective_for(name, is_sparse)
    assert uploads(fake, lambda: descend(objective, 1, solver)) == uploads(
        fake, lambda: descend(objective, 3, solver)
    )
    assert set(generators) == {CUDA}


def test_convolutions_get_tensors_on_the_device(fake, generators):
    assert descend(objective_for("softmax", image=(4, 3)), 1).device == CUDA
    assert len(fake.convolutions) == 12
    assert set(fake.convolutions) == {CUDA}


@pytest.mark.parametrize("dynamics", TRANSITIONS)
@pytest.mark.parametrize(
    ("name", "is_sparse"), [("heteroscedastic", False), ("negative_binomial", True)]
)
def test_transitions_neither_mix_devices_nor_wait_nor_copy(fake, dynamics, name, is_sparse):
    objective, rng = objective_for(name, is_sparse), np.random.default_rng(0)
    assert objective.blocks
    motion = Motion(
        Potential(objective, 1.0), Shuffler(24, 8, rng), rng, torch.Generator(), 0.1, 2, 5.0, 0.8
    )
    ones = torch.ones(2, objective.architecture.size, device=CUDA)
    chains = Chains(ones * 1, ones * 1, ones * 1, ones * 1, torch.ones(2, 1, device=CUDA))
    counts = [
        uploads(fake, lambda n=n: TRANSITIONS[dynamics](motion, chains, n).loss) for n in (1, 2)
    ]
    assert counts[0] == counts[1]
    assert {value.device for value in vars(chains).values()} == {CUDA}


def filter_step(name, is_sparse=False, weights="gaussian", device=CUDA, noise_device=CUDA):
    likelihood, rows = rows_for(name, is_sparse)
    layout = Layout((5, 4, 3, likelihood.n_outputs), 0.4, weights=weights)
    means, variances = (torch.ones(layout.compact.size, device=device) for _ in range(2))
    noise = torch.ones(likelihood.n_targets, 2, dtype=torch.float64, device=noise_device)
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


@pytest.mark.parametrize("name", TILTS)
@pytest.mark.parametrize(
    ("weights", "is_sparse"), [("gaussian", False), ("gaussian", True), ("binary", False)]
)
def test_filter_steps_neither_mix_devices_nor_wait_nor_copy(fake, name, weights, is_sparse):
    assert uploads(fake, filter_step(name, is_sparse, weights)) == 0


@pytest.mark.parametrize("name", TILTS)
def test_a_team_s_step_neither_mixes_devices_nor_waits_nor_copies(fake, name):
    likelihood, rows = rows_for(name, False)
    layout = Layout((5, 4, 3, likelihood.n_outputs), 0.4)
    weights = [torch.ones(2, layout.compact.size, device=CUDA) for _ in range(2)]
    noise = torch.ones(2, likelihood.n_targets, 2, dtype=torch.float64, device=CUDA)
    batch = Batch(*(torch.stack([part, part]) for part in DeviceRows(rows, CUDA).blocks(8)[0]))
    draws = torch.ones(2, 8, likelihood.n_outputs, 10, dtype=torch.float64, device=CUDA)
    step = team_step(layout, likelihood.on(CUDA, torch.float64), 1.0)
    assert uploads(fake, lambda: step(*weights, noise, batch, draws)) == 0


@pytest.mark.parametrize("name", ["heteroscedastic", "poisson", "softmax"])
def test_a_filter_s_step_and_a_gradient_are_one_graph_each(name):
    torch.compiler.reset()
    objective = objective_for(name, device=CPU)
    weights = torch.tensor(objective.architecture.initial(np.random.default_rng(0)))
    whole = partial(torch.compile, fullgraph=True, backend="eager")
    found = torch.empty_like(weights)
    whole(objective.batch_gradient)(weights, objective.blocks[0], 1.0, found)
    assert_allclose(found, objective.gradient(weights)[1])
    first, second = (filter_step(name, device=CPU, noise_device=CPU) for _ in range(2))
    assert_allclose(whole(first)(), second())


def test_planted_mix_ups_fail(fake, generators):
    with pytest.raises(RuntimeError, match="device"):
        filter_step("gaussian", noise_device=CPU)()
    objective = objective_for("gaussian")
    objective.likelihood = objective.likelihood.on(CPU, torch.float32)
    with pytest.raises(RuntimeError, match="device"):
        descend(objective, 1)


def test_a_planted_wait_fails(fake):
    with pytest.raises(DataDependentOutputException):
        filter_step("gaussian")().item()


def test_auto_takes_no_gpu_but_a_named_one_is_taken(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", lambda *_, **__: torch.tensor(0))  # the probe succeeds
    assert [_devices.choose_device(name).type for name in ("auto", "cuda")] == ["cpu", "cuda"]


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
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    model = sksva.GrowingCNNClassifier(
        image_shape=(8, 8), max_iter=12, device="cuda", random_state=0
    )
    assert model.fit(X, y).score(X, y) > 0.9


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
