"""The PyTorch operations in one step of a filter or of a gradient, each a kernel on a GPU."""

import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch
from harness import Benchmark, Scores, by_set
from torch.utils._python_dispatch import TorchDispatchMode

import sksva
from sksva._adf import filtering
from sksva._likelihoods import REGRESSION
from sksva._network.objective import Objective

# For each kind of step: an estimator, and where its step is found.
STEPS: dict[str, tuple[Any, Any, str]] = {
    "filter": (sksva.PBPRegressor(n_members=1), filtering, "filter_batch"),
    "gradient": (sksva.BackpropMLPRegressor(error_bars=False), Objective, "batch_gradient"),
}


class Counter(TorchDispatchMode):
    """Counts the operations that are more than a view."""

    count = 0

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Count one operation, and run it."""
        self.count += not (function.is_view or function is torch.ops.aten._unsafe_view.default)
        return function(*args, **(kwargs or {}))


def run(likelihood: str, label: str) -> Scores:
    """Count the last step of a brief fit. This fails unless that step compiles as one graph."""
    model, owner, name = STEPS[label]
    X, step = np.random.default_rng(0).normal(size=(100, 3)), getattr(owner, name)
    y = np.round(2 * X[:, 0]).clip(-2, 2) + 2
    y = {"beta": y / 4, "gamma": y + 1, "lognormal": y + 1}.get(likelihood, y)
    model.set_params(likelihood=likelihood, hidden_layer_sizes=(8, 8), batch_size=20, max_iter=1)
    with (
        mock.patch("sksva._engines.choice.COMPILES", False),
        mock.patch.object(owner, name, autospec=True, side_effect=step) as spy,
    ):
        model.set_params(direct_layer=False, random_state=0).fit(X, y)
    with Counter() as counter:
        step(*spy.call_args.args, **spy.call_args.kwargs)
    torch.compiler.reset()
    whole: Callable[..., Any] = torch.compile(step, fullgraph=True, backend="eager")
    whole(*spy.call_args.args, **spy.call_args.kwargs)
    return {"operations": counter.count}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("operations", __doc__, needs_data=False)
    warnings.simplefilter("ignore")
    for name, kind in REGRESSION.items():
        for label in STEPS if kind.suits_filters else ["gradient"]:
            benchmark.measure(name, 0, label, run, name, label)
    benchmark.publish("operations", by_set(benchmark.frame(), "operations"))


if __name__ == "__main__":
    main()
