"""The parameters that the filtering estimators share, and what "auto" means for each."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from .._engines.devices import CPU, choose_device, require_memory
from .._estimator.holdout import HoldingOut
from .._estimator.parameters import (
    HIDDEN_LAYER_SIZES,
    N_JOBS,
    Parameter,
    integer,
    resolve,
    widths,
    with_parameters,
)
from .._problem import Problem
from .layout import Layout
from .members import MemberSettings

MAX_MEMBERS = 8
ALL_MEMBERS_WEIGHTS = 2e7  # the members' weights together, at most
# Weight updates in one pass of all members: beyond the first there are only four, and
# beyond the second as few as one.
LIGHT_WORK, HEAVY_WORK = 4e8, 1e10
MAX_ROW_BY_ROW = 100_000  # weights per row beyond which batches are faster
PASSES = 100  # over 1,000 rows; they fall as the root of the rows


def _entries_per_row(X: Any) -> float:
    return (X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)) / X.shape[0]


@with_parameters
class FilterParameters(HoldingOut):
    """Turns a filter's parameters into settings for a problem."""

    hidden_layer_sizes: Any = (50,)
    n_members: int | str = "auto"
    n_jobs: int | None = None

    _parameters: ClassVar = {
        "hidden_layer_sizes": HIDDEN_LAYER_SIZES,
        "n_members": Parameter(
            "The number of filters. Each leaves out a fold of the rows, on which the error "
            "bars are calibrated; but a single one that forgets nothing is the published "
            "algorithm, on all rows. 'auto' is 8, and fewer for a large model.",
            integer(1),
            "auto",
        ),
        "batch_size": Parameter(
            "The most rows in one update. 1 is exact filtering, which is compiled on the "
            "CPU. 'auto' is 1 unless the layers are wide or ``device`` names a GPU.",
            integer(1),
            "auto",
        ),
        "n_jobs": N_JOBS,
    }

    def _hidden(self) -> tuple[int, ...]:
        return widths(self.hidden_layer_sizes)

    def _neurons(self) -> tuple[str, str]:
        """Return the layout's activation and its kind of weights."""
        raise NotImplementedError

    def _forgetting(self) -> float:
        return 0.0

    def _half_life(self) -> float | None:
        return None

    def _mutes_columns(self, X: Any) -> bool:
        # In a stream that drifts, any column may come to matter.
        return self._half_life() is None and super()._mutes_columns(X)

    def _layout(self, problem: Problem) -> Layout:
        X = problem.data.X
        # The papers divide by sqrt(columns + 1), which is the norm of a standardised row.
        # Other rows, such as sparse ones, can be far shorter.
        square = X.shape[1]
        if self.scaling != "standard" and len(problem.data) >= 30:
            values = X.data if sparse.issparse(X) else X.reshape(-1)
            square = min(
                square, round(np.einsum("i,i", values, values, dtype=float) / X.shape[0], 2)
            )
        sizes = (X.shape[1], *self._hidden(), problem.likelihood.n_outputs)
        return Layout(sizes, float(square + 1) ** -0.5, *self._neurons())

    def _settings(self, problem: Problem, layout: Layout) -> tuple[MemberSettings, int]:
        """Settle every "auto", and return the number of members too."""
        n_rows, work = len(problem.data), layout.work(_entries_per_row(problem.data.X))
        on_gpu = choose_device(self.device, 0) != CPU
        compiled = work <= MAX_ROW_BY_ROW or sparse.issparse(problem.data.X)
        compiled = compiled and not on_gpu and layout.weights != "binary"
        batch_size = resolve(
            self.batch_size, 1 if compiled else int(np.clip(n_rows // 128, 8, 256))
        )
        device = choose_device(self.device, 10 * work * batch_size)
        by_work = min(max(LIGHT_WORK / (work * n_rows), 4), HEAVY_WORK / (work * n_rows))
        affordable = min(ALL_MEMBERS_WEIGHTS / layout.size, by_work)
        n_members = resolve(self.n_members, int(np.clip(affordable, 1, MAX_MEMBERS)))
        require_memory(
            layout.size * (4 * n_members + 8),
            device,
            f"{n_members} networks of {layout.size:,} weights",
            "Reduce hidden_layer_sizes or n_members.",
        )
        # Labels say less than real values do, and further passes only overfit them.
        most = 18 if problem.likelihood.classifies else 200
        n_passes = resolve(self.max_iter, int(np.clip(PASSES * (1000 / n_rows) ** 0.5, 10, most)))
        settings = MemberSettings(
            layout,
            problem.likelihood,
            n_passes,
            batch_size,
            self._forgetting(),
            device,
            self.verbose,
        )
        return settings, n_members
