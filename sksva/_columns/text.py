"""Whether a column of text is numbers or levels, and what to say if its levels are of no use."""

import re
from statistics import fmean

from .._engines.warnings import warn
from .cells import Cells, as_number, kind_of

MOSTLY = 0.8  # of a column's cells, which show what the rest were meant to be
LEAST_ROWS = 10  # with fewer, any column's cells may fail to repeat
FEW_FIGURES = 12  # so few bands or grades, such as "18-24", are good levels
_DROP = "If it is an identifier, drop it. If it is free text, list it in text_features."
_LEADING_ZERO = re.compile(r"\s*0\d")
# Text that starts with a number or holds several, unlike a numbered name such as "shop 12".
_FIGURE = re.compile(r"[\W_]*\d|\D*\d+\W+\d")


def is_figure(cell: object) -> bool:
    """Tell whether a cell is written in figures, as a date or an amount is."""
    return _FIGURE.match(str(cell)) is not None


def _is_number(cell: object) -> bool:
    # Python's float skips underscores, which would make "1_12" and "11_2" one number.
    return as_number(cell) is not None and not (isinstance(cell, str) and "_" in cell)


def _is_code(cells: Cells) -> bool:
    return any(isinstance(cell, str) and _LEADING_ZERO.match(cell) for cell in cells.distinct[0])


def has_levels(cells: Cells) -> bool:
    """Tell whether text is levels, and not numbers. Raise ValueError if only a few cells differ."""
    distinct = cells.distinct[0]
    kinds = ["number" if _is_number(cell) else kind_of(cell) for cell in distinct]
    if _is_code(cells):
        return True
    for kind in ("number", "time", "duration"):
        if not any(odd := [found != kind for found in kinds]):
            return False
        if 1 - cells.share(odd) >= MOSTLY:
            raise ValueError(
                f"{cells.label} looks like {kind}s, but not all can be read: it has "
                f"{cells.example(odd)}. Correct such cells or make them NaN. If they are levels, "
                "give the column a category dtype, or list it in categorical_features."
            )
    return True


def hardly_repeats(cells: Cells) -> bool:
    """Tell whether levels have under two rows on average, so that they say little of new rows."""
    counts = cells.level_counts
    return counts.total() >= LEAST_ROWS and 2 * len(counts) > counts.total()


def _figures(cells: Cells) -> list[bool] | None:
    """Return which distinct cells are written in figures, if most are and they are no codes."""
    distinct = cells.distinct[0]
    if all(map(_is_number, distinct)):
        return None
    figures = list(map(is_figure, distinct))
    # Among the distinct cells, a common filler such as "n/a" counts only once.
    return figures if max(cells.share(figures), fmean(figures)) >= MOSTLY else None


def in_figures(cells: Cells) -> bool:
    """Tell whether most cells are written as dates or amounts are."""
    return _figures(cells) is not None


def _warn(cells: Cells, cause: str, figures: list[bool] | None, otherwise: str) -> None:
    shown = f"It has {cells.example(figures or [True] * len(cells.distinct[0]))}"
    if figures and not all(figures):
        shown += f", and unlike the rest {cells.example([not figure for figure in figures])}"
    warn(
        f"{cells.label} is read as levels, but {cause}. {shown}. If it holds dates or amounts, "
        f"convert it, for example with pandas.to_datetime or pandas.to_numeric. {otherwise}"
    )


def warn_if_in_figures(cells: Cells) -> None:
    """Warn if levels have an order and a size to lose."""
    if figures := _figures(cells):
        cause = "its cells are written in figures, whose order and size the fit cannot see"
        _warn(cells, cause, figures, "If they are levels, give it a category dtype.")


def warn_if_lost(cells: Cells, is_declared: bool) -> None:
    """Warn if a fit cannot use a column as levels: they hardly repeat, or have an order to lose."""
    may_be_figures = not is_declared and len(cells.distinct[0]) > FEW_FIGURES
    if hardly_repeats(cells):
        cause = "its cells hardly repeat, so the fit cannot use it"
        _warn(cells, cause, _figures(cells) if may_be_figures else None, _DROP)
    elif may_be_figures:
        warn_if_in_figures(cells)


def warn_of_unlearned(cells: Cells) -> None:
    """Warn that a stream has stopped learning a column's levels."""
    cause = "its cells hardly repeat within a batch or are too many, so the stream cannot use it"
    _warn(cells, cause, None, f"{_DROP} If they are levels, start with a batch that repeats each.")


def warn_of_idle_words(cells: Cells) -> None:
    """Warn that a column was taken for free text, but seems to hold names."""
    warn(
        f"{cells.label} is read as free text, but its cells hardly repeat and its words say "
        f"nothing of the target, so the fit cannot use it. It has "
        f"{cells.example([True] * len(cells.distinct[0]))}. If it is an identifier, drop it."
    )
