"""Free text: ridge regression on hashed TF-IDF gives a network one score for each target.

A training row's score comes from a regression that never saw its text, so the network learns how
far to trust it on a new one. Only the hashes of terms that several texts share are kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .._model.storage import Stored
from .vocabulary import BITS, CHUNK, Terms, terms_of

MAX_TERMS = 2**18
LEAST_TEXTS = 3  # that have a term: the n-grams of a rarer word would spell it out
N_FOLDS, MAX_STEPS, PATIENCE, RIDGE = 5, 40, 2, 0.7
UNUSUAL = 0.02  # the share of training texts that count as partly unseen
ENOUGH_BLANKS = 20  # training rows, from which the network knows what an empty cell means


class Design(LinearOperator):
    """TF-IDF of about unit length, shaped (texts, known terms). The factors are never multiplied.

    ``familiar`` has the share of each text's terms that are known, on average over its words.
    """

    def __init__(self, terms: Terms, buckets: np.ndarray, rarities: np.ndarray) -> None:
        self.words, known = terms.words, terms.parts[:, buckets]
        weights = sparse.diags_array(rarities.astype(np.float32))
        self.parts, self.pairs = known @ weights, terms.pairs[:, buckets] @ weights
        sizes, known_sizes = terms.parts.power(2).sum(axis=1), known.power(2).sum(axis=1)
        n_words = self.words.sum(axis=1)
        self.familiar = np.where(n_words, self.words @ (known_sizes / sizes), np.nan)
        self.familiar /= n_words.clip(min=1)
        # An unknown term counts as the commonest would, so a few known ones give a small score.
        word_squares = self.parts.power(2).sum(axis=1) + sizes - known_sizes
        squares = self.words.power(2) @ word_squares + self.pairs.power(2).sum(axis=1)
        self.lengths = np.sqrt(squares + 1e-30)[:, None]
        super().__init__(np.float32, self.pairs.shape)

    def _matmat(self, weights: np.ndarray) -> np.ndarray:
        return (self.words @ (self.parts @ weights) + self.pairs @ weights) / self.lengths

    def _rmatmat(self, values: np.ndarray) -> np.ndarray:
        values = values / self.lengths
        return self.parts.T @ (self.words.T @ values) + self.pairs.T @ values

    def column_squares(self) -> np.ndarray:
        """Return each term's summed squares, as if no two words of a text shared it."""
        inverse = self.lengths[:, 0] ** -2
        return inverse @ self.words.power(2) @ self.parts.power(2) + inverse @ self.pairs.power(2)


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
    best, stalled = (np.inf, np.zeros(0)), 0
    for solution in _steps(design, wanted, weight * ~held[:, None], RIDGE):
        # The network sets the scale, so only the correlation counts.
        scores = (design @ solution)[held]
        pull, size = ((weight[held] * scores * v).sum(axis=0) for v in (wanted[held], scores))
        loss = -(pull * np.abs(pull) / (size + 1e-30)).sum()
        is_better = loss < best[0] - 0.005 * abs(loss)
        best, stalled = ((loss, solution), 0) if is_better else (best, stalled + 1)
        if stalled == PATIENCE:
            break
    return best[1]


def _least_familiar(familiar: np.ndarray, otherwise: float) -> float:
    """Return the familiar share that all but the unusual texts reach. A blank has none.

    However many texts are under half as familiar as the median one, they are unusual.
    """
    if not len(familiar := familiar[~np.isnan(familiar)]):
        return otherwise
    return float(max(np.quantile(familiar, UNUSUAL), np.median(familiar) / 2))


@dataclass(frozen=True)
class Words(Stored, tag="n-grams"):
    """The sorted ``buckets`` of a column's terms, how many texts had each, and their weights.

    A text's inputs are its scores, and last its unseen share: 0 if it is as familiar as training
    texts were, and 1 if nothing in it is known. If the column has levels too, ``known`` has the
    inputs that each learned level was trained with.
    """

    buckets: np.ndarray
    counts: np.ndarray
    n_texts: int
    weights: np.ndarray  # (buckets, scores)
    scales: np.ndarray  # that standardise the scores
    known: np.ndarray
    familiar: float = 0.0  # the least share of known terms that is usual
    n_blanks: int = 0  # the training rows without a word

    last_kinds: ClassVar = ("unseen",)  # of the inputs after the scores

    @classmethod
    def blank(cls, width: int = 0) -> "Words":
        """Return words that give so many scores, all zero."""
        none, weights = np.zeros(0, np.int32), np.zeros((0, width), np.float32)
        return cls(none, none, 0, weights, np.ones(width), np.zeros((0, width + 1)))

    def _having_seen(self, terms: Terms, streams: bool) -> "Words":
        """Add new terms. A stream keeps every whole word, or small batches could teach it none."""
        counts = terms.text_counts()
        counts[self.buckets] += self.counts
        is_kept = counts >= LEAST_TEXTS
        if streams:
            is_kept[: 2**BITS] = counts[: 2**BITS] > 0
        buckets = np.flatnonzero(is_kept).astype(np.int32)
        buckets = np.sort(buckets[np.argsort(-counts[buckets], kind="stable")[:MAX_TERMS]])
        weights = np.zeros((len(buckets), len(self.scales)), np.float32)
        is_left = np.isin(self.buckets, buckets)
        weights[np.searchsorted(buckets, self.buckets[is_left])] = self.weights[is_left]
        n_texts = self.n_texts + terms.words.shape[0]
        return replace(
            self, buckets=buckets, counts=counts[buckets], n_texts=n_texts, weights=weights
        )

    def _design(self, terms: Terms) -> Design:
        return Design(terms, self.buckets, 1 + np.log(self.n_texts / self.counts).clip(min=0))

    def _inputs(self, scores: np.ndarray, familiar: np.ndarray) -> np.ndarray:
        unseen = (self.familiar - familiar).clip(min=0) / (self.familiar + 1e-12)
        unseen[np.isnan(familiar)] = max(1 - self.n_blanks / ENOUGH_BLANKS, 0)
        return np.column_stack([scores * self.scales, unseen])

    def __call__(self, texts: list[str]) -> np.ndarray:
        """Return the inputs of some texts."""
        designs = (
            self._design(terms_of(texts[start : start + CHUNK]))
            for start in range(0, len(texts), CHUNK)
        )
        return np.vstack(
            [self._inputs(design @ self.weights, design.familiar) for design in designs]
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
        terms = terms_of(texts)
        words = cls.blank(wanted.shape[1])._having_seen(terms, streams=False)
        terms = Terms(terms.words[places], terms.parts, terms.pairs[places])
        design, scores = words._design(terms), np.zeros(wanted.shape)
        del terms
        wanted, weight = wanted.astype(np.float32), (weight / weight.mean()).astype("f")[:, None]
        for fold in (labels := np.unique(folds)):
            held = folds == fold
            # Otherwise a fold's mean would show, reversed, in the others' commonest words.
            mean = (weight * wanted)[~held].sum(axis=0) / (weight[~held].sum() + 1e-30)
            solution = _stopped(design, wanted - mean, weight, held)
            scores[held] = (design @ solution)[held]
            words.weights[:] += solution / len(labels)
        words = replace(
            words,
            scales=1 / np.where(scores.any(axis=0), scores.std(axis=0) + 1e-12, 1),
            familiar=_least_familiar(design.familiar, 0.0),
            n_blanks=int(np.isnan(design.familiar).sum()),
        )
        return words, words._inputs(scores, design.familiar)

    def updated(self, texts: list[str], wanted: np.ndarray, weight: np.ndarray) -> "Words":
        """Return the words after a stream's batch. A term holds its weight as it has been seen."""
        words = self._having_seen(terms := terms_of(texts), streams=True)
        design, familiar = words._design(terms), self._design(terms).familiar
        squares = design.column_squares() * (self.n_texts / len(texts))
        left = (wanted - design @ words.weights).astype(np.float32)
        ridge, weight = (RIDGE + squares[:, None]).astype(np.float32), weight / weight.mean()
        *_, change = _steps(design, left, weight.astype(np.float32)[:, None], ridge)
        gap = _least_familiar(familiar, self.familiar) - self.familiar
        return replace(
            words,
            weights=words.weights + change,
            familiar=self.familiar + gap * len(texts) / words.n_texts,
            n_blanks=self.n_blanks + int(np.isnan(familiar).sum()),
        )
