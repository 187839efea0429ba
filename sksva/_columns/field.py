"""What one of the user's columns is, and how its cells become numbers."""

import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._engines.warnings import warn
from .._model.storage import Stored
from . import prose, text
from .cells import Cells
from .clocks import Clock
from .levels import key, plain, unlearned_code
from .words import Words

FEW_LEVELS = 32  # with more, a level that occurs once is as good as unknown
MAX_STREAMED_LEVELS = 256  # a stream adds no level to a column that has so many
MAX_RARE = 10_000  # with more levels that occur once, a new one is no news
PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
ALIKE = "only in case, spaces or the encoding of accents"
_no_keys = partial(np.zeros, 0, np.uint64)


@dataclass(frozen=True)
class Field(Stored, tag="field"):
    """A column's kind: "number", "time", "duration", "level" or "text".

    ``keys`` has the hash of each learned level's name, in the order of their codes, and
    ``spellings`` that of its plain spelling. ``rare`` has the negative codes of the levels that
    training saw but did not learn, or is None if new levels are the rule.

    Free text has ``words``. It is of the kind "level" if its cells repeat, and otherwise "text",
    whose number is the logarithm of its length.
    A zoned time has a ``clock``. It is read as an instant.

    A column that ``is_empty`` has had only gaps, and any cell counts as one
    there. ``aliases`` pairs the hash of a level's text with its key, where the name is another.
    If it ``is_ranked``, its codes follow its categories' order, and any other level is a gap.
    """

    kind: str
    keys: np.ndarray = field(default_factory=_no_keys)
    spellings: np.ndarray = field(default_factory=_no_keys)
    rare: np.ndarray | None = field(default_factory=partial(np.zeros, 0, np.int32))
    clock: Clock | None = None
    words: Words | None = None
    is_empty: bool = False
    aliases: np.ndarray = field(default_factory=partial(np.zeros, (0, 2), np.uint64))
    is_ranked: bool = False

    @classmethod
    def of(cls, cells: Cells, has_levels: bool | None, is_text: bool | None = False) -> "Field":
        """Return a column's field. Unless the user has said, its cells tell what it is."""
        if is_text and has_levels:
            raise ValueError(
                f"{cells.label} is in both text_features and categorical_features. List it in one."
            )
        if is_text and cells.kind not in ("text", None):
            raise ValueError(f"{cells.label} is in text_features, but each cell is a {cells.kind}.")
        if is_text or (is_text is None and not has_levels and prose.is_prose(cells)):
            prose.check_lengths(cells)
            if cells.kind is None or text.hardly_repeats(cells):
                return cls("text", rare=None, words=Words.blank())
            return cls("level", rare=None, words=Words.blank()).with_levels(cells)
        kind, is_declared = cells.kind, bool(has_levels) or cells.is_category
        if kind is None:
            return cls("level" if is_declared or cells.is_string else "number", is_empty=True)
        if has_levels is None:
            has_levels = cells.is_category or (kind == "text" and text.has_levels(cells))
        if has_levels:
            text.warn_if_lost(cells, is_declared)
            blank = cls("level", rare=None) if text.hardly_repeats(cells) else cls("level")
            return blank.with_levels(cells)
        clock = None if cells.zone is None else Clock.of(cells.zone)
        return cls(kind if kind in ("time", "duration") else "number", clock=clock)

    def ranked(self, categories: Cells) -> "Field":
        """Return the field of an ordered column, given all of its categories in their order."""
        keys = np.array([key(name) for name in categories.names], np.uint64)
        spellings = np.array([key(plain(name)) for name in categories.names], np.uint64)
        ranked = Field("level", keys, spellings, is_ranked=True)
        return replace(ranked.with_levels(categories), is_empty=self.is_empty)

    @cached_property
    def _codes(self) -> dict[int, int]:
        return {hashed: code for code, hashed in enumerate(self.keys.tolist())}

    @property
    def cycle_clock(self) -> Clock | None:
        """What ``clock_seconds`` needs to turn its numbers into a clock's."""
        return self.clock

    def with_levels(self, cells: Cells) -> "Field":
        """Return the field with the levels that some cells add to it."""
        counts = cells.level_counts
        keys = {name: hashed for name in sorted(counts) if (hashed := key(name)) not in self._codes}
        least = 1 if len(self.keys) + len(keys) <= FEW_LEVELS else 2
        new = [name for name in keys if counts[name] >= least]
        new = new[: max(MAX_STREAMED_LEVELS - len(self.keys), 0)] if len(self.keys) else new
        if not self.words and (hint := _twins(list(keys)) or self._misspelt(list(keys))):
            warn(f"{cells.label}: {hint} They are kept apart: if they are one, spell them alike.")
        learned = {*self._codes, *(keys[name] for name in new)}
        aliases = [(key(text), key(name)) for text, name in cells.aliases if key(name) in learned]
        aliases += map(tuple, self.aliases.tolist())
        rare = self.rare
        if rare is not None:
            left = [unlearned_code(keys[name]) for name in keys.keys() - set(new)]
            rare = np.union1d(rare, np.array(left, np.int32))
        return replace(
            self,
            keys=np.append(self.keys, np.array([keys[name] for name in new], np.uint64)),
            spellings=np.append(self.spellings, np.array([key(plain(n)) for n in new], np.uint64)),
            rare=None if rare is None or len(rare) > MAX_RARE else rare,
            aliases=np.array(sorted(set(aliases)), np.uint64).reshape(-1, 2),
        )

    def continued(self, cells: Cells, is_declared: bool) -> "Field":
        """Return the field after a stream's later batch. Warn when the column proves to be lost.

        A first batch may be too small to tell, or hold a single date.
        """
        new = replace(self, is_empty=self.is_empty and cells.kind is None)
        if self.kind != "level" or self.is_ranked:
            return new
        new = new.with_levels(cells)
        if self.rare is None or new.rare is None:
            return new
        before, after = len(self.keys) + len(self.rare), len(new.keys) + len(new.rare)
        if before <= text.FEW_FIGURES < after and not (is_declared or cells.is_category):
            text.warn_if_in_figures(cells)
        if len(self.rare) <= FEW_LEVELS < len(new.rare):
            codes = new.read(cells, warns=False)
            if (codes < 0).sum() > (codes >= 0).sum():
                text.warn_of_unlearned(cells)
        return new

    def _misspelt(self, names: list[str]) -> str:
        """Describe the first of some new levels that is nearly a learned one, if any is."""
        spellings = set(self.spellings.tolist()) if names else ()
        for name in names if spellings else ():
            if key(simple := plain(name)) in spellings:
                # The learned level's text is not kept, but its usual spellings can be tried.
                usual = (name.strip(), simple, simple.title(), simple.capitalize(), simple.upper())
                found = [repr(other) for other in usual if key(other) in self._codes]
                return f"{name!r} differs from {[*found, 'a learned level'][0]} {ALIKE}."
        return ""

    def at_a_glance(self, cell: Any) -> float | None:
        """Return a cell's number, or None unless it is a plain number or a known level's text."""
        if self.is_empty:
            return np.nan
        if self.kind == "level" and type(cell) is str:
            return self._codes.get(key(cell))
        if type(cell) in PLAIN_NUMBERS and (self.kind == "number" or cell != cell):
            return float(cell)
        return None

    def read(self, cells: Cells, warns: bool) -> np.ndarray:
        """Return a column's numbers."""
        if self.is_empty:
            return np.full(len(cells.values), np.nan)
        if self.kind == "text":
            return cells.spread(np.log1p([len(prose.words_of(name)) for name in cells.names]))
        if self.kind == "level":
            return self._read_levels(cells, warns)
        self._check_zone(cells)
        return cells.as_numbers(self.kind)

    def _check_zone(self, cells: Cells) -> None:
        if cells.kind == self.kind == "time" and (cells.zone is None) != (self.clock is None):
            raise ValueError(
                f"{cells.label} has the time zone {cells.zone}, but it was fitted with "
                f"{self.clock and self.clock.name}. Give it a zone in both places, or in neither."
            )

    def scores(self, cells: Cells, codes: np.ndarray) -> np.ndarray:
        """Return the inputs that free text gets from its words, given what ``read`` gave."""
        assert self.words is not None
        prose.check_lengths(cells)
        scores, known = self.words([*cells.names, ""])[cells.distinct[1]], self.words.known
        is_known = (codes >= 0) & (codes < len(known))
        scores[is_known] = known[codes[is_known].astype(np.int64)]
        return scores

    def _read_levels(self, cells: Cells, warns: bool) -> np.ndarray:
        codes = np.array([self._codes.get(k, unlearned_code(k)) for k in map(key, cells.names)])
        if warns and self.rare is not None and len(self.keys) and (codes < 0).any():
            new = [cells.names[n] for n in np.flatnonzero((codes < 0) & ~np.isin(codes, self.rare))]
            if new:
                warn(
                    f"{cells.label} has levels that the model has not learned, such as {new[0]!r}. "
                    "Their rows are averaged over known levels, with more doubt. "
                    f"{self._misspelt(new)}".rstrip()
                )
        return cells.spread(np.where(self.is_ranked & (codes < 0), np.nan, codes))


def _twins(names: list[str]) -> str:
    """Describe the first two levels that are spelled nearly alike, if any are."""
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(plain(name), name)) != name:
            look_alike = (
                len({unicodedata.normalize("NFC", spelling) for spelling in (name, other)}) == 1
            )
            show = ascii if look_alike else repr
            return f"the levels {show(other)} and {show(name)} differ {ALIKE}."
    return ""
