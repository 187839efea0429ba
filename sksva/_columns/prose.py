"""Tells prose and tags from levels, identifiers, dates and amounts, and cuts them into words.

Pickles hold hashes of these words, so a change to ``words_of`` needs a new format.
"""

import re
import sys
import unicodedata
from collections import Counter
from functools import cache
from itertools import chain

from .._data.rows import spaced
from .cells import Cells
from .text import in_figures

MAX_LENGTH = 100_000  # characters in a cell
MAX_JUDGED, FEW_TEXTS = 2000, 32  # distinct cells: so few are well served as levels
LEAST_WORDS, NAME_WORDS = 1.3, 3.0  # in a cell on average: of text, and of what may be a name
SHARED = 0.2  # of the words, which must occur in another cell too
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han have no spaces, so each character is a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_PIECE = re.compile(rf"[{_UNSPACED}]|[^\s|,;/{_UNSPACED}]+")
_CODE = re.compile(r"[\d@]|\w[.:_]\w|^\W*$")
_ADDRESS = re.compile(r"(?:\w+:)?/\S*")  # of a page or a file


@cache
def _word() -> re.Pattern[str]:
    """Return the pattern of a word or an emoji. To Python, a vowel sign is no letter."""
    every = map(chr, range(min(sys.maxunicode, 0xFFFF)))
    marks = "".join(c for c in every if unicodedata.category(c).startswith("M"))
    single = f"{_UNSPACED}\u2600-\u27bf\U0001f300-\U0001faff"
    return re.compile(rf"[{single}]|(?:[^\W{_UNSPACED}]+|[{marks}])+")


def words_of(text: str) -> list[str]:
    """Return a cell's words, whatever their case and the encoding of their accents."""
    return _word().findall(unicodedata.normalize("NFKC", text).casefold())


def _bags(cells: Cells) -> list[tuple[str, ...]]:
    """Return the pieces of some distinct cells, without those in figures or in code."""
    texts = [str(cells.distinct[0][n])[:2000] for n in spaced(len(cells.distinct[0]), MAX_JUDGED)]
    pieces = ([] if _ADDRESS.fullmatch(text) else _PIECE.findall(text.casefold()) for text in texts)
    return [tuple(piece for piece in own if not _CODE.search(piece)) for own in pieces]


def is_prose(cells: Cells) -> bool:
    """Tell whether cells differ by their words, and share some of them."""
    if cells.is_category or cells.kind != "text" or len(cells.distinct[0]) <= FEW_TEXTS:
        return False
    bags = _bags(cells)
    counts = Counter(chain.from_iterable(map(set, bags)))
    shared = sum(count for count in counts.values() if count > 1)
    # Without their figures, dates and numbered names are mostly alike, and short.
    differ = 2 * len(set(bags)) > len(bags) or counts.total() > NAME_WORDS * len(bags)
    differ &= not (may_be_names(cells) and in_figures(cells))
    return (
        differ and counts.total() >= LEAST_WORDS * len(bags) and shared >= SHARED * counts.total()
    )


def may_be_names(cells: Cells) -> bool:
    """Tell whether cells are as short as people's names."""
    return sum(map(len, bags := _bags(cells))) <= NAME_WORDS * len(bags)


def check_lengths(cells: Cells) -> None:
    """Raise ValueError at a cell that is too long."""
    if any(long := [len(name) > MAX_LENGTH for name in cells.names]):
        raise ValueError(
            f"{cells.label} has {cells.example(long)}, which is longer than the limit of "
            f"{MAX_LENGTH:,} characters. Cut such cells short."
        )
