"""Cuts texts into hashed terms: words, character n-grams within words, and pairs of words.

Pickles hold these hashes, so a change here needs a new format.
"""

from collections import defaultdict
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .levels import key
from .prose import unspaced_runs, words_of

BITS = 21  # words, n-grams and pairs each have 2**BITS buckets, in that order
N_BUCKETS = 3 << BITS
SIZES = (3, 4)  # of the n-grams, which include the spaces around a word
MINOR = 0.5  # the weight of an n-gram or a pair, beside a word
CHUNK = 5000  # texts, or distinct words
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Terms(NamedTuple):
    """Texts' terms, as a product of two matrices: each distinct word is cut into n-grams once."""

    words: Any  # (texts, distinct words): counts
    parts: Any  # (distinct words, buckets): the weights of the word itself and of its n-grams
    pairs: Any  # (texts, buckets): counts

    def text_counts(self) -> np.ndarray:
        """Return how many texts have each bucket. An n-gram counts once for each word with it."""
        with_word = np.bincount(self.words.indices, minlength=self.words.shape[1]).astype(np.int32)
        counts = np.zeros(N_BUCKETS, np.int32)
        np.add.at(counts, self.parts.indices, with_word.repeat(np.diff(self.parts.indptr)))
        np.add.at(counts, self.pairs.indices, np.int32(1))
        return counts


def _chained(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the 64-bit hashes of sequences that go on with one more value each."""
    return ((hashes ^ (hashes >> np.uint64(32))) + values) * _MIXER


def _counted(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), places), shape)


def _in_buckets(rows: np.ndarray, hashes: np.ndarray, n_rows: int, kind: int) -> Any:
    """Count hashes in the buckets of words (0), n-grams (1) or pairs (2)."""
    return _counted(rows, (hashes >> np.uint64(64 - BITS)) + (kind << BITS), (n_rows, N_BUCKETS))


def _parts(words: list[str]) -> Any:
    """Return the weights of each word's own term and its n-grams, shaped (words, buckets)."""
    joined = "".join(f" {word} " for word in words)
    letters = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
    owners = np.arange(len(words)).repeat([len(word) + 2 for word in words])
    parts = _in_buckets(np.arange(len(words)), _keys(words), len(words), 0)
    hashes = np.zeros(len(letters), np.uint64)  # of the n-gram that starts at each letter
    for size in range(1, max(SIZES) + 1):
        last = letters[size - 1 :]
        hashes, first_owners = _chained(hashes[: len(last)], last), owners[: len(last)]
        if size in SIZES:
            within = first_owners == owners[size - 1 :]
            parts += MINOR * _in_buckets(first_owners[within], hashes[within], len(words), 1)
    return parts


def _keys(words: list[str]) -> np.ndarray:
    return np.fromiter(map(key, words), np.uint64, len(words))


def terms_of(texts: list[str]) -> Terms:
    """Return the terms of some texts. A run of a script without spaces counts as a word too."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    keys, counts, pairs = np.zeros(0, np.uint64), [], []
    for start in range(0, len(texts), CHUNK):
        chunk = texts[start : start + CHUNK]
        lists = [words_of(text) + unspaced_runs(text) for text in chunk]
        words = np.fromiter(map(numbers.__getitem__, chain.from_iterable(lists)), np.int64)
        rows = np.arange(len(chunk)).repeat(list(map(len, lists)))
        counts.append(_counted(rows, words, (len(chunk), len(numbers))))
        keys = np.append(keys, _keys(list(numbers)[len(keys) :]))
        hashes, within = _chained(keys[words[:-1]], keys[words[1:]]), rows[:-1] == rows[1:]
        pairs.append(MINOR * _in_buckets(rows[1:][within], hashes[within], len(chunk), 2))
    for matrix in counts:
        matrix.resize(matrix.shape[0], len(numbers))
    distinct = list(numbers)
    parts = [_parts(distinct[n : n + CHUNK]) for n in range(0, len(distinct) + 1, CHUNK)]
    return Terms(*(sparse.vstack(matrices, "csr") for matrices in (counts, parts, pairs)))
