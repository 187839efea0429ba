"""Samples a Dask collection, and predicts on one lazily. Dask is imported only once one is seen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils import _safe_indexing

from .._likelihoods.ordinal import MAX_VALUES

SAMPLE_ROWS, HELD_ROWS = 40_000, 8000


def is_parted(values: Any) -> bool:
    """Tell whether some values are a Dask collection."""
    return hasattr(values, "__dask_graph__")


def check_fits(name: str, fits_parts: bool, groups: Any, cv: Any) -> None:
    """Refuse a fit that cannot be made in parts."""
    if not fits_parts:
        raise TypeError(
            f"{name} needs all rows in memory. PBPRegressor and PBPClassifier fit a Dask frame in "
            "parts. Use one of those, or load the rows with compute()."
        )
    if groups is not None or not isinstance(cv, str):
        raise ValueError(
            "A Dask frame is split at random, and takes neither groups nor cv. Give groups as "
            "a column of X, or rows to calibrate on as X_val."
        )


def check_loaded(values: Any, name: str) -> None:
    """Refuse a Dask collection that goes with rows in memory."""
    if is_parted(values):
        raise TypeError(
            f"{name} is a Dask collection, but X is in memory. Load it with compute(). To fit in "
            "parts, give PBPRegressor or PBPClassifier X and y from one Dask frame."
        )


def loaded(values: Any) -> Any:
    """Return values that are in memory."""
    return values.compute() if is_parted(values) else values


def partitions(values: Any) -> list[Any]:
    """Return a delayed object for each of a frame's or an array's sets of whole rows."""
    if hasattr(values, "rechunk"):
        return (
            values.rechunk(dict.fromkeys(range(1, values.ndim), -1)).to_delayed().ravel().tolist()
        )
    # Full optimising would merge a narrow column's files, and y's partitions would not be X's.
    return values.simplify().to_delayed(optimize_graph=False)


class Part(NamedTuple):
    """One partition's arguments of ``fit``."""

    X: Any
    y: Any
    weight: Any
    exposure: Any
    upper: Any

    def take(self, rows: np.ndarray) -> "Part":
        """Return some of the rows."""
        return Part(*(None if own is None else _safe_indexing(own, rows) for own in self))


NAMES = ("X", "y", "sample_weight", "exposure", "y_upper")


def _joined(parts: list[Part]) -> Part:
    def join(values: tuple[Any, ...]) -> Any:
        if values[0] is None or isinstance(values[0], np.ndarray):
            return None if values[0] is None else np.concatenate(values)
        whole = nw.get_native_namespace(values[0]).concat(values, ignore_index=True)
        if whole.ndim == 1:
            return whole
        # Joining drops that dtype, if the partitions have different categories.
        return whole.astype(dict.fromkeys(values[0].select_dtypes("category"), "category"))

    return Part(*map(join, zip(*parts, strict=True)))


def _counted(number: int, *arguments: Any) -> int:
    """Return a partition's number of rows, which all of its arguments must share."""
    X, *others = arguments
    for name, own in zip(NAMES[1:], others, strict=True):
        is_indexed = hasattr(X, "index") and hasattr(own, "index")
        if own is not None and (
            len(own) != len(X) or (is_indexed and not X.index.equals(own.index))
        ):
            raise ValueError(
                f"The partitions of X and {name} do not match: partition {number} has {len(X):,} "
                f"rows in X, and {len(own):,} {'other ' * (len(own) == len(X))}rows in {name}. "
                "Take both from one frame."
            )
    return len(X)


def _sampled(part: Part, chosen: np.ndarray, classifies: bool) -> tuple[Part, Part]:
    """Return the chosen rows, and those that show every class or rating, or the targets' range."""
    return part.take(chosen), part.take(_telling(part.y, classifies or _has_few(part.y)))


def _has_few(y: Any) -> bool:
    return (y := np.asarray(y)).dtype.kind in "biuf" and len(np.unique(y)) <= MAX_VALUES


def _telling(y: Any, by_value: bool) -> np.ndarray:
    y = np.asarray(y).reshape(len(y), -1)
    if by_value or y.dtype.kind not in "biuf":
        return np.sort(np.unique(y[:, 0].astype(str), return_index=True)[1])[:1000]
    return np.union1d(y.argmin(axis=0), y.argmax(axis=0))


class Sample(NamedTuple):
    """Rows to fit first, and rows to calibrate on. ``parts`` is empty if those are all the rows."""

    train: Part
    held: Part | None = None
    parts: tuple[Any, ...] = ()  # delayed
    taken: tuple[np.ndarray, ...] = ()  # in each of those, the positions of both kinds of rows
    kept_out: tuple[np.ndarray, ...] = ()  # and of the second
    n_rows: int = 0


def sample(arguments: Part, classifies: bool, rng: np.random.Generator) -> Sample:
    """Check the partitions, and take rows from all of them at random."""
    import dask

    count = len(first := partitions(arguments.X))
    columns = [first]
    for name, own in zip(NAMES[1:], arguments[1:], strict=True):
        if (own is not None or name == "y") and not is_parted(own):
            raise TypeError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions; got "
                f"{type(own).__name__}."
            )
        columns.append([None] * count if own is None else partitions(own))
        if len(columns[-1]) != count:
            raise ValueError(
                f"The partitions of X and {name} do not match: X has {count}, and {name} has "
                f"{len(columns[-1])}. Take both from one frame."
            )
    each = list(zip(*columns, strict=True))
    sizes = np.array(dask.compute(*(dask.delayed(_counted)(n, *own) for n, own in enumerate(each))))
    if not (total := int(sizes.sum())):
        raise ValueError("X has no rows: all of its partitions are empty.")
    picked = rng.choice(total, min(total, SAMPLE_ROWS + HELD_ROWS), replace=False)
    picked, starts = np.sort(picked), (np.cumsum(sizes) - sizes)[sizes > 0]
    parts = tuple(dask.delayed(Part)(*own) for own, size in zip(each, sizes, strict=True) if size)

    def by_part(rows: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(map(np.subtract, np.split(rows, np.searchsorted(rows, starts[1:])), starts))

    pairs = zip(parts, taken := by_part(picked), strict=True)
    found = dask.compute(*(dask.delayed(_sampled)(*own, classifies) for own in pairs))
    some, telling = (_joined(list(own)) for own in zip(*found, strict=True))
    if total == len(picked):
        return Sample(some)
    is_held = rng.permutation(len(picked)) < HELD_ROWS
    telling = telling.take(_telling(telling.y, classifies or _has_few(some.y)))
    train = [some.take(np.flatnonzero(~is_held)), telling]
    held, kept_out = some.take(np.flatnonzero(is_held)), by_part(picked[is_held])
    return Sample(_joined(train), held, parts, taken, kept_out, total)


def _predicted(
    predict: Callable[..., Any], examples: list[np.ndarray], X: Any, *per_row: Any
) -> Any:
    return predict(X, *per_row) if len(X) else [own[:0] for own in examples]


def lazily(
    predict: Callable[..., Any], examples: list[np.ndarray], X: Any, *per_row: Any
) -> list[Any]:
    """Return a Dask array for each result of a function of rows, given examples of those."""
    import dask
    from dask import array

    count, shared = len(parts := partitions(X)), dask.delayed(predict, traverse=False)
    if any(np.ndim(own) and not is_parted(own) for own in per_row):
        raise TypeError("X is a Dask collection, so exposure must be one too, or a single number.")
    others = (partitions(own) if is_parted(own) else [own] * count for own in per_row)
    found = [
        dask.delayed(_predicted)(shared, examples, *own) for own in zip(parts, *others, strict=True)
    ]
    return [
        array.concatenate(
            [array.from_delayed(f[n], (np.nan, *own.shape[1:]), own.dtype) for f in found],
            allow_unknown_chunksizes=True,
        )
        for n, own in enumerate(examples)
    ]
