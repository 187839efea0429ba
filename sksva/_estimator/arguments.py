"""The arguments of ``fit``, of whose rows ``max_time`` may afford only a sample."""

from typing import NamedTuple

import numpy as np

from .._columns.schema import Schema
from .._data.splits import Fold
from .._fit import time_limit
from .._fit.rows import Checked, Given
from .._parted import frames


class Arguments(NamedTuple):
    """The arguments of ``fit``, once the training rows have been checked."""

    given: Given
    rows: Checked
    groups: np.ndarray | None
    cv: int | list[Fold] | None  # whose positions are among all rows
    validation: Given | None
    held_part: frames.Part | None  # where in a Dask frame the validation rows come from

    @property
    def kept_splits(self) -> int | list[Fold] | None:
        """``cv``, with positions among the rows whose weight is not zero."""
        if not isinstance(self.cv, list):
            return self.cv
        position = np.cumsum(kept := self.rows.weight > 0) - 1
        return [
            (position[train[kept[train]]], position[held[kept[held]]]) for train, held in self.cv
        ]

    def sampled(self, count: int, classifies: bool, schema: Schema | None) -> "Arguments":
        """Return the arguments in which only about so many rows keep their weight."""
        used, weight = np.flatnonzero(self.rows.weight), np.zeros_like(self.rows.weight)
        times = [n for n, kind in enumerate(schema.kinds if schema else ()) if kind == "time"]
        dates = self.rows.X[:, times][used] if times else np.zeros((len(used), 0))
        labels, splits = self.rows.y[used, : None if classifies else 0], self.kept_splits
        splits = splits if isinstance(splits, list) else []
        chosen = used[time_limit.sample_of(count, len(used), labels, dates, splits)]
        weight[chosen] = self.rows.weight[chosen]
        return self._replace(rows=self.rows._replace(weight=weight))
