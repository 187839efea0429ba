import gc

import matplotlib
import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# Tests run in several processes at once.
torch.set_num_threads(1)
threadpool_limits(1)


# Most tests in these make whole default fits, start other processes, or trace memory.
SLOW = {"weights_and_copies", "table_defaults", "messy_data", "targets", "forecasts", "samplers"}
SLOW |= {"ecosystem", "widths", "layer", "memory", "cache", "lifetimes", "wrappers"}
SLOW |= {"screening", "effects", "words", "functions", "attributions", "dask", "slopes", "series"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in SLOW:
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all the imported libraries


def pytest_make_parametrize_id(val):
    return val.__name__ if isinstance(val, type) else None


# The least effort that still runs every step of a default fit.
LIGHT = {
    "_fit.relevance.N_STEPS": 5,
    "_terms.blocks.N_UNITS": 8,
    "_terms.solver.MAX_ROUNDS": 3,
    "_fit.boosting.MAX_ROUNDS": 3,
    "_fit.trials.PASSES": 30,
    "_fit.reporting.N_ROWS": 10,
}


@pytest.fixture
def light(monkeypatch):
    """Shorten the steps around the network, for the many tests of the protocol and of input."""
    for name, value in LIGHT.items():
        monkeypatch.setattr(f"sksva.{name}", value)
