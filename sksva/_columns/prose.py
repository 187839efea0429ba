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
from .text import LEAST_ROWS, hardly_repeats, in_figures

MAX_LENGTH = 100_000  # characters in a cell
MAX_READ, FEW_TEXTS = 2000, 32  # distinct cells: so few are well served as levels
LEAST_WORDS, NAME_WORDS = 1.3, 3.0  # in a cell on average: of text, and of what may be a name
SHARED = 0.2  # of the words, which must occur in another cell too
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han have no spaces, so each character is a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_PIECE = re.compile(rf"[{_UNSPACED}]|[^\s|,;/{_UNSPACED}]+")
_RUN = re.compile(rf"[{_UNSPACED}]{{2,}}")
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


def unspaced_runs(text: str) -> list[str]:
    """Return a cell's stretches of a script without spaces."""
    return [] if text.isascii() else _RUN.findall(unicodedata.normalize("NFKC", text))


def _pieces(cells: Cells) -> list[list[str]]:
    """Return the pieces of some distinct cells. An address has none."""
    texts = [str(cells.distinct[0][n])[:2000] for n in spaced(len(cells.distinct[0]), MAX_READ)]
    return [[] if _ADDRESS.fullmatch(text) else _PIECE.findall(text.casefold()) for text in texts]


def _bags(cells: Cells) -> list[tuple[str, ...]]:
    """Return those pieces, without the ones in figures or in code."""
    return [
        tuple(piece for piece in pieces if not _CODE.search(piece)) for pieces in _pieces(cells)
    ]


def is_prose(cells: Cells) -> bool:
    """Tell whether cells differ by their words, and share some of them."""
    if cells.is_category or cells.kind != "text":
        return False
    bags = _bags(cells)
    counts = Counter(chain.from_iterable(map(set, bags)))
    is_long = counts.total() > NAME_WORDS * len(bags)
    if cells.level_counts.total() < LEAST_ROWS:  # a stream's first few cells need not share a word
        return is_long and 2 * len(bags) > cells.level_counts.total()
    # Without their figures, dates and numbered names are mostly alike, and short. So are titles
    # with a serial number, but that has far more values than a day, and spoils them as levels.
    n_figures = len(set(chain.from_iterable(_pieces(cells))) - set(counts))
    has_serial = n_figures > 2 * FEW_TEXTS and hardly_repeats(cells) and len(set(bags)) > 1
    differ = is_long or has_serial or 2 * len(set(bags)) > len(bags)
    differ &= len(bags) > FEW_TEXTS or hardly_repeats(cells)
    differ &= is_long or not in_figures(cells)
    shared = sum(count for count in counts.values() if count > 1)
    is_shared = shared >= SHARED * counts.total() or (is_long and len(bags) <= FEW_TEXTS)
    return differ and is_shared and counts.total() >= LEAST_WORDS * len(bags)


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
