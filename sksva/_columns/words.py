"""Free text: ridge regression on hashed TF-IDF gives a network one input for each target.

A training row's input comes from a regression that never saw its text, so the network learns how
far to trust it on a new one. Only the terms' hashes are kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from .._storage import Stored
from .prose import words_of

N_BUCKETS, MAX_TERMS = 2**22, 2**18
STEM = 4  # letters, which stand for a word's other forms
MINOR = 0.5  # the weight of a stem or a pair, beside a word
N_FOLDS, MAX_STEPS, PATIENCE, RIDGE = 5, 40, 2, 2.0
CHUNK = 5000  # texts


def _stems(words: list[str]) -> list[str]:
    return [word[:STEM] + "-" for word in words if len(word) >= STEM]


def _pairs(words: list[str]) -> list[str]:
    return list(map(" ".join, pairwise(words)))


def hashed(texts: list[str]) -> Any:
    """Return each text's counts: of words and their stems, then of pairs of words."""
    words = list(map(words_of, texts or [""]))
    settings = {
        "n_features": N_BUCKETS // 2,
        "alternate_sign": False,
        "norm": None,
        "dtype": np.float32,
    }
    whole, stems, pairs = (
        HashingVectorizer(analyzer=terms, **settings).transform(words)
        for terms in (list, _stems, _pairs)
    )
    counts = sparse.hstack([whole + MINOR * stems, MINOR * pairs], "csr")
    return sparse.csr_array(counts)[: len(texts)]


def _steps(design: Any, wanted: np.ndarray, weight: np.ndarray, ridge: Any) -> Iterator[np.ndarray]:
    """Yield ever closer solutions of a ridge regression, by conjugate gradients."""
    left = design.T @ (weight * wanted)
    solution, direction, norm = 0 * left, left, (left**2).sum(axis=0)
    for _ in range(MAX_STEPS):
        image = design.T @ (weight * (design @ direction)) + ridge * direction
        step = norm / ((direction * image).sum(axis=0) + 1e-30)
        yield (solution := solution + step * direction)
        left = left - step * image
        before, norm = norm, (left**2).sum(axis=0)
        direction = left + norm / (before + 1e-30) * direction


def _stopped(design: Any, wanted: np.ndarray, weight: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Return the solution on the other rows at which some rows' error stops falling."""
    own, best, stalled = design[np.flatnonzero(held)], (np.inf, np.zeros(0)), 0
    for solution in _steps(design, wanted, weight * ~held[:, None], RIDGE):
        # The network sets the scale, so only the correlation counts.
        scores = own @ solution
        pull, size = ((weight[held] * scores * v).sum(axis=0) for v in (wanted[held], scores))
        loss = -(pull * np.abs(pull) / (size + 1e-30)).sum()
        is_better = loss < best[0] - 0.005 * abs(loss)
        best, stalled = ((loss, solution), 0) if is_better else (best, stalled + 1)
        if stalled == PATIENCE:
            break
    return best[1]


@dataclass(frozen=True)
class Words(Stored, tag="words"):
    """The sorted ``buckets`` of a column's terms, how many texts had each, and their weights.

    If the column has levels too, ``known`` has the inputs that each learned level was trained with.
    """

    buckets: np.ndarray
    counts: np.ndarray
    n_texts: int
    weights: np.ndarray  # (buckets, inputs)
    scales: np.ndarray  # that standardise the inputs
    known: np.ndarray

    @classmethod
    def blank(cls, width: int = 0) -> "Words":
        """Return words that give so many inputs, all zero."""
        none, weights = np.zeros(0, np.int32), np.zeros((0, width), np.float32)
        return cls(none, none, 0, weights, np.ones(width), weights)

    def _having_seen(self, terms: Any) -> "Words":
        counts = np.bincount(terms.indices, minlength=N_BUCKETS)
        counts[self.buckets] += self.counts
        counts[N_BUCKETS // 2 :] *= counts[N_BUCKETS // 2 :] > 1  # most pairs never recur
        buckets = np.flatnonzero(counts)
        buckets = np.sort(buckets[np.argsort(-counts[buckets], kind="stable")[:MAX_TERMS]])
        weights, kept = (
            np.zeros((len(buckets), len(self.scales)), "f"),
            np.isin(self.buckets, buckets),
        )
        weights[np.searchsorted(buckets, self.buckets[kept])] = self.weights[kept]
        seen = buckets.astype(np.int32), counts[buckets].astype(np.int32)
        return Words(*seen, self.n_texts + terms.shape[0], weights, self.scales, self.known)

    def _design(self, terms: Any) -> Any:
        """Return TF-IDF of unit length, for the known terms."""
        if not len(self.buckets):
            return sparse.csr_array((terms.shape[0], 0), dtype=np.float32)
        places = np.searchsorted(self.buckets, terms.indices).clip(max=len(self.buckets) - 1)
        values = terms.data * (self.buckets[places] == terms.indices)
        values *= (1 + np.log(self.n_texts / self.counts[places])).astype(np.float32)
        shape = terms.shape[0], len(self.buckets)
        design = sparse.csr_array((values, places.astype(np.int32), terms.indptr.copy()), shape)
        design.eliminate_zeros()
        lengths = np.sqrt(design.power(2) @ np.ones(shape[1], np.float32))
        design.data /= np.repeat(lengths, np.diff(design.indptr))
        return design

    def _designs(self, terms: Any) -> Any:
        starts = range(0, max(terms.shape[0], 1), CHUNK)
        return sparse.vstack([self._design(terms[n : n + CHUNK]) for n in starts], "csr")

    def __call__(self, texts: list[str]) -> np.ndarray:
        """Return the inputs of some texts."""
        parts = (texts[start : start + CHUNK] for start in range(0, max(len(texts), 1), CHUNK))
        return (
            np.vstack([self._design(hashed(part)) @ self.weights for part in parts]) * self.scales
        )

    @classmethod
    def fit(
        cls,
        texts: list[str],
        places: np.ndarray,
        wanted: np.ndarray,
        weight: np.ndarray,
        folds: np.ndarray,
    ) -> tuple["Words", np.ndarray]:
        """Learn from rows that have the ``texts`` at some ``places``, and return their inputs."""
        terms = sparse.vstack([hashed(texts[n : n + CHUNK]) for n in range(0, len(texts), CHUNK)])
        words = cls.blank(wanted.shape[1])._having_seen(terms)
        design = words._designs(terms)
        del terms
        design, scores = design[places], np.zeros(wanted.shape)
        wanted, weight = wanted.astype(np.float32), (weight / weight.mean()).astype("f")[:, None]
        for fold in (labels := np.unique(folds)):
            held = folds == fold
            # Otherwise a fold's mean would show, reversed, in the others' commonest words.
            mean = (weight * wanted)[~held].sum(axis=0) / (weight[~held].sum() + 1e-30)
            solution = _stopped(design, wanted - mean, weight, held)
            scores[held] = design[np.flatnonzero(held)] @ solution
            words.weights[:] += solution / len(labels)
        scales = 1 / np.where(scores.any(axis=0), scores.std(axis=0) + 1e-12, 1)
        return replace(words, scales=scales), scores * scales

    def updated(self, texts: list[str], wanted: np.ndarray, weight: np.ndarray) -> "Words":
        """Return the words after a stream's batch. A term holds its weight as it has been seen."""
        words = self._having_seen(terms := hashed(texts))
        design = words._designs(terms)
        squares = design.power(2).sum(axis=0) * (self.n_texts / len(texts))
        left = (wanted - design @ words.weights).astype(np.float32)
        ridge, weight = (RIDGE + squares[:, None]).astype(np.float32), weight / weight.mean()
        *_, change = _steps(design, left, weight.astype(np.float32)[:, None], ridge)
        return replace(words, weights=words.weights + change)
