"""Samples a Dask collection, and predicts on one lazily. Dask is imported only once one is seen."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils import _safe_indexing

from .._likelihoods.ordinal import MAX_VALUES

SAMPLE_ROWS, HELD_ROWS = 40_000, 8000
# The names of the tasks that leave a partition's rows in the order in which they happen to arrive.
_UNORDERED = re.compile(r"(?:diskshuffle|p2pshuffle|hashjoinp2p)\S*?-\w{32}")


def is_parted(values: Any) -> bool:
    """Tell whether some values are a Dask collection."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(values)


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


def partitions(values: Any) -> list[Any]:
    """Return a delayed object for each of a frame's or an array's sets of whole rows.

    Nothing is optimised. That would give X and y, though cut from one frame, a shuffle each, and
    merge a narrow column's files.
    """
    if hasattr(values, "rechunk"):
        whole_rows = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
        return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()
    return values.to_delayed(optimize_graph=False)


def _check_shuffles(X: Any, others: Any) -> None:
    """Refuse arrays from separate shuffles. They have no index to show that their rows differ."""
    given = [values for values in (X, *others) if is_parted(values)]
    if any(hasattr(values, "rechunk") for values in given):
        keys = (" ".join(map(str, partitions(values)[0].dask)) for values in given)
        if len({frozenset(_UNORDERED.findall(text)) for text in keys}) > 1:
            raise ValueError(
                "X and the values that go with its rows come from separate shuffles, which may "
                "order the rows differently. Pass columns of one Dask frame, and not their arrays."
            )


def loaded(X: Any, predicted: Any, *per_row: Any) -> list[Any]:
    """Return the predictions for X, and values that go with its rows, in memory and in step."""
    every = [predicted, *per_row]
    if not any(map(is_parted, every)):
        return every
    import dask

    _check_shuffles(X, per_row)
    lazy = {n: partitions(values) for n, values in enumerate(every) if is_parted(values)}
    for number, parts in dask.compute(lazy, optimize_graph=False)[0].items():
        every[number] = np.concatenate(parts)
    return every


class Part(NamedTuple):
    """Some rows' arguments of ``fit``, and each row's partition and its position there."""

    X: Any
    y: Any
    weight: Any
    exposure: Any
    upper: Any
    places: np.ndarray  # (rows, 2)

    @classmethod
    def of(cls, number: int, X: Any, y: Any, weight: Any, exposure: Any, upper: Any) -> "Part":
        """Return a whole partition."""
        places = np.column_stack([np.full(len(X), number), np.arange(len(X))])
        return cls(X, y, weight, exposure, upper, places)

    def take(self, rows: np.ndarray) -> "Part":
        """Return some of the rows."""
        parts: list[Any] = [
            None if values is None else _safe_indexing(values, rows) for values in self
        ]
        return Part(*parts)

    def order(self) -> np.ndarray:
        """Return an order that the rows' cells decide, as each run of a shuffle gives another."""
        import pandas as pd

        given = (pd.DataFrame(values) for values in self[:-1] if values is not None)
        return np.argsort(sum(pd.util.hash_pandas_object(f, index=False).values for f in given))

    def with_places(self, message: str) -> str:
        """Return a message about these rows, in which each row is named by its partition."""

        def place(found: re.Match[str]) -> str:
            partition, row = self.places[int(found[1])]
            return f"row {row} of partition {partition}"

        return re.sub(r"\brow (\d+)", place, message)


@contextmanager
def naming_places(part: Part | None) -> Iterator[None]:
    """Let an error about some rows name their partitions, if they came from any."""
    try:
        yield
    except ValueError as error:
        if part and error.args:
            error.args = (part.with_places(str(error.args[0])),)
        raise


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
    for name, column in zip(NAMES[1:], others, strict=True):
        is_indexed = hasattr(X, "index") and hasattr(column, "index")
        if column is not None and (
            len(column) != len(X) or (is_indexed and not X.index.equals(column.index))
        ):
            raise ValueError(
                f"The partitions of X and {name} do not match: partition {number} has {len(X):,} "
                f"rows in X, and {len(column):,} {'other ' * (len(column) == len(X))}rows in "
                f"{name}. Take both from one frame."
            )
    return len(X)


def _sampled(part: Part, chosen: np.ndarray, classifies: bool) -> tuple[Part, Part]:
    """Return the chosen rows, and those that show every class or rating, or the targets' range."""
    part = part.take(part.order())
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
    taken: tuple[
        np.ndarray, ...
    ] = ()  # in each of those, the ranks in ``order`` of both kinds of rows
    kept_out: tuple[np.ndarray, ...] = ()  # and of the second
    n_rows: int = 0


def sample(arguments: tuple[Any, ...], classifies: bool, rng: np.random.Generator) -> Sample:
    """Check the partitions, and take rows from all of them at random."""
    import dask

    count = len(first := partitions(arguments[0]))
    columns = [first]
    for name, column in zip(NAMES[1:], arguments[1:], strict=True):
        if (column is not None or name == "y") and not is_parted(column):
            raise TypeError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions; got "
                f"{type(column).__name__}."
            )
        columns.append([None] * count if column is None else partitions(column))
        if len(columns[-1]) != count:
            raise ValueError(
                f"The partitions of X and {name} do not match: X has {count}, and {name} has "
                f"{len(columns[-1])}. Take both from one frame."
            )
    _check_shuffles(arguments[0], arguments[1:])
    each = list(zip(*columns, strict=True))
    sizes = np.array(
        dask.compute(*(dask.delayed(_counted)(n, *arguments) for n, arguments in enumerate(each)))
    )
    if not (total := int(sizes.sum())):
        raise ValueError("X has no rows: all of its partitions are empty.")
    picked = rng.choice(total, min(total, SAMPLE_ROWS + HELD_ROWS), replace=False)
    picked, starts = np.sort(picked), (np.cumsum(sizes) - sizes)[sizes > 0]
    parts = tuple(dask.delayed(Part.of)(n, *each[n]) for n in np.flatnonzero(sizes).tolist())

    def by_part(rows: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(map(np.subtract, np.split(rows, np.searchsorted(rows, starts[1:])), starts))

    pairs = zip(parts, taken := by_part(picked), strict=True)
    found = dask.compute(*(dask.delayed(_sampled)(*pair, classifies) for pair in pairs))
    some, telling = (_joined(list(pieces)) for pieces in zip(*found, strict=True))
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
    return predict(X, *per_row) if len(X) else [example[:0] for example in examples]


def lazily(
    predict: Callable[..., Any], examples: list[np.ndarray], X: Any, *per_row: Any
) -> list[Any]:
    """Return a Dask array for each result of a function of rows, given examples of those."""
    import dask
    from dask import array

    count, shared = len(parts := partitions(X)), dask.delayed(predict, traverse=False)
    if any(np.ndim(column) and not is_parted(column) for column in per_row):
        raise TypeError("X is a Dask collection, so exposure must be one too, or a single number.")
    _check_shuffles(X, per_row)
    others = (partitions(column) if is_parted(column) else [column] * count for column in per_row)
    found = [
        dask.delayed(_predicted)(shared, examples, *arguments)
        for arguments in zip(parts, *others, strict=True)
    ]
    return [
        array.concatenate(
            [array.from_delayed(f[n], (np.nan, *example.shape[1:]), example.dtype) for f in found],
            allow_unknown_chunksizes=True,
        )
        for n, example in enumerate(examples)
    ]
