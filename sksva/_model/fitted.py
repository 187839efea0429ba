"""All that a fitted estimator knows, apart from its public attributes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._columns.encoder import Encoder
from .._data.batches import to_inputs
from .._data.targets import TargetScaler
from .._data.tracking import Tracker
from .._engines.devices import choose_device
from .._engines.symbols import Symbol
from .._likelihoods import Likelihood
from .._predictive.calibration import Calibration
from .._predictive.joint import Anchor
from .._predictive.pieces import join
from .._predictive.posterior import Outputs, Posterior
from .._predictive.units import InUnits
from .._terms.base import Query, Role, Term
from .._terms.loss import is_bent
from .._terms.sums import combined, narrowed, noisier, widened
from .novelty import Novelty
from .report import FitReport
from .storage import Stored

FOOTPRINT = 1500  # numbers that the terms hold at once for a row


@dataclass(frozen=True)
class Stream(Stored, tag="stream"):
    """How far ``partial_fit`` has come. A classifier tracks no targets."""

    rows: int
    weight: float
    settled: bool  # only a model that partial_fit starts is unsettled
    targets: Tracker | None = None
    units: TargetScaler | None = None  # the targets' standard units, when last adopted
    outside: float = 0.0  # the recent share of rows that an automatic likelihood could not explain
    unit: float = 1.0  # the user's weight that ``fit`` took for one observation


@dataclass(frozen=True)
class Fitted(Stored, tag="fitted"):
    """The steps from the user's columns to a predictive distribution.

    The encoder makes the inputs. The outputs are the network's, plus the ``terms``. The likelihood
    and the calibration turn them into a distribution, and ``targets`` gives it the user's units.
    """

    encoder: Encoder
    posterior: Posterior
    likelihood: Likelihood
    calibration: Calibration
    targets: TargetScaler
    structure: dict[str, Any]  # the parameters that further training cannot change
    split_seed: int  # so that a resumed fit holds out the same rows
    stream: Stream | None = None
    anchor: Anchor | None = None
    novelty: Novelty | None = None
    terms: tuple[Term, ...] = ()
    fit_report: FitReport | None = None

    def plus(self, *terms: Term) -> "Fitted":
        """Return the model with further terms, each after the others of its role."""
        return replace(self, terms=tuple(sorted((*self.terms, *terms), key=lambda term: term.role)))

    def terms_of(self, *roles: Role) -> tuple[Term, ...]:
        """Return the terms that have one of some roles."""
        return tuple(term for term in self.terms if term.role in roles)

    def without_drift(self) -> "Fitted":
        """Return the model that knows of no last training date."""
        if not self.encoder.date_ranges:
            return self
        terms = tuple(term for term in self.terms if term.role != Role.DRIFT)
        return replace(self, encoder=replace(self.encoder, date_ranges=()), terms=terms)

    @property
    def learned_terms(self) -> tuple[Term, ...]:
        """The terms that act on rows like the training rows."""
        return self.terms_of(Role.DIRECT, Role.CONSTRAINED)

    @cached_property
    def has_direct_layer(self) -> bool:
        """Whether any term is a part of one."""
        return bool(self.terms_of(Role.DIRECT))

    @property
    def is_censored(self) -> bool:
        """Whether censored targets have left their mark on the model."""
        return self.calibration.shift is not None or self.targets.horizon is not None

    @property
    def replaced_share(self) -> float:
        """The share of the network's predicting outputs whose place the terms take."""
        return sum(term.network_share for term in self.terms)

    def column_relevance(self, n_columns: int) -> np.ndarray:
        """Return the largest factor on each column's inputs, or 1 if a term uses it itself."""
        factors = self.encoder.column_relevance(n_columns)
        for term in self.learned_terms:
            factors[[position for position, _ in term.notes]] = 1
            factors[[position for pair in term.pairs for position in pair]] = 1
        return factors

    def require_spread(self) -> None:
        """Raise ValueError if the model has no error bars."""
        if not self.posterior.has_spread:
            raise ValueError(
                "This model was fitted with error_bars=False, so it gives only point "
                "predictions. Fit it again with error_bars=True."
            )

    def distributions(
        self, X: Any, device: Any, spread: bool, offset: np.ndarray | None = None
    ) -> Iterator[Any]:
        """Yield the predictive distribution of validated rows, a chunk at a time."""
        encoder, posterior = self.encoder, self.posterior
        if spread:
            self.require_spread()
        # A model that was fitted on a GPU predicts wherever it is loaded.
        device = choose_device(device, fall_back=True)
        stays_sparse = sparse.issparse(X) and encoder.keeps_sparsity
        stays_sparse &= not self.has_direct_layer
        width = max(X.shape[1], encoder.width)
        width += FOOTPRINT * bool(self.learned_terms)
        for part in posterior.slices(X, 0 if stays_sparse else width, device):
            rows, shift = self.as_read(X[part]), None if offset is None else offset[part]
            if (unknown := encoder.unknown(rows)) is None:
                yield self._distribution([rows], shift, device, spread)
                continue
            # A row with an unknown cell is a mixture over what that cell might be.
            odd, parts = unknown.any(axis=1), []
            filled = encoder.versions(rows[odd], unknown[odd])
            for chosen, versions in ((~odd, [rows[~odd]]), (odd, filled)):
                if chosen.any():
                    parts.append(
                        self._distribution(
                            versions, None if shift is None else shift[chosen], device, spread
                        )
                    )
            yield join(parts)._take(np.argsort(np.argsort(odd, kind="stable")))

    def as_read(self, X: Any) -> Any:
        """Return rows as the direct layer reads them, which is never sparse."""
        return X.toarray() if self.has_direct_layer and sparse.issparse(X) else X

    def query(self, X: Any, spread: bool = True) -> Query:
        """Return rows that have no unknown cell as the terms take them."""
        inputs, excess = self.encoder.clipped(self.encoder.transform(X))
        # The mean depends on the variance under a link, and so it may beyond the training range.
        spread |= excess is not None or (self.has_direct_layer and is_bent(self.likelihood))
        return Query(X, inputs, self.likelihood, spread, excess, self.encoder.is_past(X))

    def outputs(self, X: Any, device: Any, spread: bool) -> Outputs:
        """Return the outputs of rows that have no unknown cell. ``to_torch`` passes a symbol."""
        query = self.query(X, spread)
        if isinstance(query.x, Symbol):
            network = self.posterior.formula(query.x)
        else:
            network = self.posterior.outputs(to_inputs(query.x, device), query.spread)
        return self.with_terms(network, query)

    def with_terms(self, network: Outputs, query: Query) -> Outputs:
        """Add each term's moments to the network's outputs."""
        mean: Any = 0.0
        variance: Any = 0.0
        novelty: Any = 0.0
        centre = None
        for term in self.terms:
            if term.role == Role.DRIFT and centre is None:
                centre = self.centre(self._plus_mean(network, mean))
            part = term.moments(query, centre)
            if part.kept is not None:
                network = narrowed(network, part.kept, self.likelihood.n_targets)
                variance = variance * part.kept
            if part.log_noise is not None:
                network = noisier(self.likelihood, network, part.log_noise)
            mean, variance = mean + part.mean, variance + part.variance
            novelty = novelty + part.novelty
        outputs = self._plus_mean(network, mean)
        if not isinstance(novelty, float):
            # Held-out rows say nothing of new groups, far rows or the future: undo their factor.
            variance = variance + novelty / self.calibration.epistemic_factor
        if isinstance(variance, float) or not (query.spread and self.posterior.has_spread):
            return outputs
        return widened(self.likelihood, outputs, variance)

    def _plus_mean(self, network: Outputs, mean: Any) -> Outputs:
        if isinstance(mean, float):
            return network
        return combined(network, self.replaced_share, mean + np.zeros(self.likelihood.n_targets))

    def centre(self, outputs: Outputs) -> Any:
        """Return the predicting outputs' mean over the components."""
        return outputs.mean[..., : self.likelihood.n_targets].mean(axis=0)

    def _distribution(self, versions: list[Any], offset: Any, device: Any, spread: bool) -> Any:
        """Return the even mixture of the distributions of some versions of the same rows."""
        outputs = Outputs.mixed([self.outputs(X, device, spread) for X in versions])
        scaled = self.scaled_distribution(versions[0], outputs, offset, spread)
        return scaled if self.likelihood.classifies else InUnits.of(scaled, self.targets)

    def scaled_distribution(
        self, X: Any, outputs: Outputs, offset: np.ndarray | None, spread: bool = True
    ) -> Any:
        """Return the calibrated distribution of some rows' classes, or of their scaled targets."""
        if self.targets.lenient and self.targets.seen is not None:
            mean = self.likelihood.clipped(outputs.mean, outputs.variance, self.targets.seen[1])
            outputs = outputs._replace(mean=mean)
        seen = self.targets.seen
        extent = None if seen is None else np.ptp(self.targets.transform(seen), axis=0)
        dist = self.calibration.distribution(self.likelihood, outputs.plus(offset), extent, spread)
        factor = math.prod(term.noise_factor(X) for term in self.terms)
        is_plain = isinstance(factor, float | int) or self.likelihood.classifies
        return dist if is_plain else dist._with_noise(factor)
