"""One distribution made of several, each covering some of the rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .classes import ClassDistribution
from .regression import RegressionDistribution


class Pieces(RegressionDistribution):
    """Row ``i`` is row ``order[i]`` of the parts laid end to end."""

    def __init__(self, parts: Sequence[RegressionDistribution], order: np.ndarray) -> None:
        self._parts, self._order = list(parts), order
        self._edges = np.cumsum([0, *map(len, parts)])

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self._order), self._parts[0]._shape[1]

    @property
    def _seen(self) -> np.ndarray | None:
        ranges = [seen for part in self._parts if (seen := part._seen) is not None]
        if len(ranges) < len(self._parts):
            return None
        return np.stack([np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))])

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        return self._gather_at("_is_atom", y)

    def _take(self, index: np.ndarray) -> "Pieces":
        wanted = self._order[index]
        by_part = np.argsort(wanted, kind="stable")
        groups = np.split(wanted[by_part], np.searchsorted(wanted[by_part], self._edges[1:-1]))
        parts = [
            part._take(group - start)
            for part, group, start in zip(self._parts, groups, self._edges, strict=False)
        ]
        return Pieces([p for p in parts if len(p)] or parts[:1], np.argsort(by_part))

    def _gather(self, method: Callable[[Any], np.ndarray]) -> np.ndarray:
        return np.concatenate([method(part) for part in self._parts])[self._order]

    def _gather_at(self, name: str, *values: np.ndarray, **shared: Any) -> np.ndarray:
        cut = (np.split(array[np.argsort(self._order)], self._edges[1:-1]) for array in values)
        pieces = zip(*cut, strict=True)
        return self._gather(lambda part: getattr(part, name)(*next(pieces), **shared))

    def _mean(self) -> np.ndarray:
        return self._gather(lambda part: part._mean())

    def _std(self, kind: str) -> np.ndarray:
        return self._gather(lambda part: part._std(kind))

    def _functions(self, scores: np.ndarray) -> np.ndarray:
        return self._gather_at("_functions", scores)

    def _about(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._gather_at("_about", scores, rng=rng)

    def _crps(self, y: np.ndarray) -> np.ndarray:
        return self._gather_at("_crps", y)

    def _quantile(self, level: Any) -> np.ndarray:
        if np.ndim(level):
            return self._gather_at("_quantile", level)
        return self._gather(lambda part: part._quantile(level))

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return self._gather(lambda part: part._sample(n_samples, rng))

    def _log_prob(self, y: np.ndarray, upper: np.ndarray | None = None) -> np.ndarray:
        return self._gather_at("_log_prob", y, *([] if upper is None else [upper]))

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return self._gather_at("_cdf", y)


def join(parts: Sequence[Any]) -> Any:
    """Lay distributions' rows end to end."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], ClassDistribution):
        return type(parts[0])._join(parts)
    return Pieces(parts, np.arange(sum(map(len, parts))))
