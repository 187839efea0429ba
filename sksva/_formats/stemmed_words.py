"""Free text in format 4, which had words' first letters in place of their n-grams."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from .._columns.prose import words_of
from .._model.storage import Stored


def _stems(words: list[str]) -> list[str]:
    return [word[:4] + "-" for word in words if len(word) >= 4]


def _pairs(words: list[str]) -> list[str]:
    return list(map(" ".join, pairwise(words)))


def _hashed(texts: list[str]) -> Any:
    """Return each text's counts: of words and their stems, then of pairs of words."""
    words = list(map(words_of, texts))
    whole, stems, pairs = (
        HashingVectorizer(analyzer=terms, n_features=2**21, alternate_sign=False, norm=None)
        .transform(words)
        .astype(np.float32)
        for terms in (list, _stems, _pairs)
    )
    return sparse.csr_array(sparse.hstack([whole + 0.5 * stems, 0.5 * pairs], "csr"))


@dataclass(frozen=True)
class StemmedWords(Stored, tag="words"):
    """Reads text as ``Words`` does, but gives no unseen share, and learns no more."""

    buckets: np.ndarray
    counts: np.ndarray
    n_texts: int
    weights: np.ndarray
    scales: np.ndarray
    known: np.ndarray

    last_kinds: ClassVar = ()

    def _scores(self, texts: list[str]) -> np.ndarray:
        design = _hashed(texts)[:, self.buckets]
        design.sort_indices()
        design.data *= (1 + np.log(self.n_texts / self.counts[design.indices])).astype(np.float32)
        lengths = np.sqrt(design.power(2) @ np.ones(len(self.buckets), np.float32))
        design.data /= np.repeat(lengths, np.diff(design.indptr))
        return design @ self.weights

    def __call__(self, texts: list[str]) -> np.ndarray:
        """Return the inputs of some texts."""
        parts = (texts[start : start + 5000] for start in range(0, len(texts), 5000))
        return np.vstack(list(map(self._scores, parts))) * self.scales

    def updated(self, *_: Any) -> "StemmedWords":
        """Return the words as they are."""
        return self
