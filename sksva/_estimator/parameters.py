"""Parameters: each name's allowed values and its prose, stated once."""

import dataclasses
import inspect
import math
import numbers
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import numpy as np

from .._network.activations import ACTIVATIONS

Class = TypeVar("Class", bound=type)


class Kind(NamedTuple):
    """A set of allowed values."""

    text: str
    allows: Callable[[Any], bool]


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int) -> Kind:
    """Allow integers from ``low`` up."""
    return Kind(f"int >= {low}", lambda v: _is_number(v, numbers.Integral) and v >= low)


def _real(text: str, test: Callable[[Any], bool]) -> Kind:
    return Kind(text, lambda v: _is_number(v, numbers.Real) and math.isfinite(v) and test(v))


def sequence(text: str, lengths: range, allow_one: bool = False) -> Kind:
    """Allow a sequence of positive integers, or perhaps a bare one."""
    positive = integer(1).allows

    def allows(value: Any) -> bool:
        if isinstance(value, tuple | list) or np.ndim(value) == 1:
            return len(value) in lengths and all(map(positive, value))
        return allow_one and positive(value)

    return Kind(text, allows)


def instance(text: str, *types: type) -> Kind:
    """Allow instances of some types."""
    return Kind(text, lambda value: isinstance(value, types))


POSITIVE = _real("float > 0", lambda value: value > 0)
EFFORT = _real("float >= 0.1 and <= 10,000", lambda value: 0.1 <= value <= 10_000)
NON_NEGATIVE = _real("float >= 0", lambda value: value >= 0)
SHARE = _real("float in [0, 1)", lambda value: 0 <= value < 1)
FRACTION = _real("float in (0, 1)", lambda value: 0 < value < 1)
BOOL = instance("bool", bool, np.bool_)
SIZES = sequence("tuple of int >= 1", range(1000), allow_one=True)
SEED = Kind("int from 0 to 2**32 - 1", lambda v: integer(0).allows(v) and v < 2**32)
COLUMNS = Kind(
    "list of names, positions or flags",
    lambda v: hasattr(v, "__len__") and not isinstance(v, str | dict) and np.ndim(v) == 1,
)
SPLITTER = Kind(
    "splitter or list of splits",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable)),
)


def widths(value: Any) -> tuple[int, ...]:
    """Return layer sizes as a tuple of builtin integers."""
    return tuple(int(size) for size in np.atleast_1d(value))


class Parameter:
    """A parameter's meaning, and the kinds and literal values that it allows."""

    def __init__(self, doc: str, *allowed: Kind | str | None) -> None:
        self.doc, self.allowed = doc, allowed

    def __str__(self) -> str:
        *most, last = (a.text if isinstance(a, Kind) else repr(a) for a in self.allowed)
        return f"{', '.join(most)} or {last}" if most else last

    def allows(self, value: Any) -> bool:
        """Tell whether a value is valid."""
        literal = value is None or isinstance(value, str)
        return any(
            option.allows(value) if isinstance(option, Kind) else literal and value == option
            for option in self.allowed
        )


# Parameters that some families, but not all, have.
HIDDEN_LAYER_SIZES = Parameter(
    "The width of each hidden layer. ``()`` gives a linear model.", SIZES
)
ACTIVATION = Parameter("The hidden units' activation function.", *ACTIVATIONS)
N_JOBS = Parameter(
    "The number of joblib workers. It changes no result.",
    Kind("int other than 0", lambda v: _is_number(v, numbers.Integral) and v != 0),
    None,
)
CV = Parameter(
    "How rows are held out to calibrate the error bars. Give a splitter, such as "
    "``TimeSeriesSplit``, if rows depend on each other. Identical rows are always kept "
    "on one side.",
    integer(2),
    SPLITTER,
    "auto",
)


def _inherited(cls: type, table: str) -> dict[str, Any]:
    return {k: v for base in cls.__mro__[::-1] for k, v in vars(base).get(table, {}).items()}


def check_parameters(model: Any) -> None:
    """Raise ValueError for the first parameter that has an invalid value."""
    table = _inherited(type(model), "_parameters")
    for field in dataclasses.fields(model):
        value = getattr(model, field.name)
        if not table[field.name].allows(value):
            raise ValueError(
                f"The {field.name!r} parameter of {type(model).__name__} must be "
                f"{table[field.name]}; got {value!r}."
            )


def _section(title: str, entries: Iterable[tuple[str, str]]) -> str:
    indent = " " * 4
    items = (
        f"{head}\n{textwrap.fill(text, 79, initial_indent=indent, subsequent_indent=indent)}"
        for head, text in entries
    )
    return f"{title}\n{'-' * len(title)}\n" + "\n".join(items) + "\n\n"


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: Class) -> Class:
    """Turn a class's annotated attributes into keyword-only parameters."""
    return dataclasses.dataclass(kw_only=True, repr=False, eq=False)(cls)  # type: ignore[return-value]


@dataclass_transform(kw_only_default=True, eq_default=False)
def public(cls: Class) -> Class:
    """Finish an estimator: its constructor and its full docstring."""
    cls = with_parameters(cls)
    table = _inherited(cls, "_parameters")
    # The family's own parameters come first, and those that all share last.
    order = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
    fields = sorted(dataclasses.fields(cls), key=lambda field: order.index(field.name))
    parameters = (
        (f"{f.name} : {table[f.name]}, default={f.default!r}", table[f.name].doc) for f in fields
    )
    head, mark, tail = inspect.cleandoc(cls.__doc__ or "").partition("See Also\n")
    sections = _section("Parameters", parameters)
    sections += _section("Attributes", _inherited(cls, "_attributes").items())
    cls.__doc__ = head + sections + mark + tail
    return cls
