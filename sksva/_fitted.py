"""All that a fitted estimator knows, apart from its public attributes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ._account import Account
from ._columns.encoder import Encoder
from ._data.batches import to_inputs
from ._data.targets import TargetScaler
from ._data.tracking import Tracker
from ._direct.layer import FOOTPRINT, DirectLayer, combined, widened
from ._direct.loss import is_bent
from ._direct.monotone import Monotone
from ._engines.devices import choose_device
from ._engines.symbols import Symbol
from ._likelihoods import Likelihood
from ._novelty import Novelty
from ._predictive.calibration import Calibration
from ._predictive.joint import Anchor
from ._predictive.pieces import join
from ._predictive.posterior import Outputs, Posterior
from ._predictive.units import InUnits
from ._storage import Stored
from ._time.forecast import Forecast

UNKNOWN_SLOPE = 0.5  # the std of an output's slope, along an input that has been tamed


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
    """The steps from the user's columns to a predictive distribution."""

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
    layer: DirectLayer | None = None
    forecasts: tuple[Forecast, ...] = ()
    monotone: Monotone | None = None
    account: Account | None = None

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
        stays_sparse &= self.layer is None
        width = max(X.shape[1], encoder.width) + FOOTPRINT * bool(self.layer or self.monotone)
        for part in posterior.slices(X, 0 if stays_sparse else width, device):
            rows, own = self.as_read(X[part]), None if offset is None else offset[part]
            if (unknown := encoder.unknown(rows)) is None:
                yield self._distribution([rows], own, device, spread)
                continue
            # A row with an unknown cell is a mixture over what that cell might be.
            odd, parts = unknown.any(axis=1), []
            filled = encoder.versions(rows[odd], unknown[odd])
            for chosen, versions in ((~odd, [rows[~odd]]), (odd, filled)):
                if chosen.any():
                    parts.append(
                        self._distribution(
                            versions, None if own is None else own[chosen], device, spread
                        )
                    )
            yield join(parts)._take(np.argsort(np.argsort(odd, kind="stable")))

    def as_read(self, X: Any) -> Any:
        """Return rows as the direct layer reads them, which is never sparse."""
        return X.toarray() if self.layer and sparse.issparse(X) else X

    def outputs(self, X: Any, device: Any, spread: bool) -> Outputs:
        """Return the outputs of rows that have no unknown cell. ``to_torch`` passes a symbol."""
        inputs, excess = self.encoder.tamed(self.encoder.transform(X))
        spread = (
            spread or excess is not None or (self.layer is not None and is_bent(self.likelihood))
        )
        if isinstance(inputs, Symbol):
            outputs = self.posterior.formula(inputs)
        else:
            outputs = self.posterior.outputs(to_inputs(inputs, device), spread)
        own: Any = 0.0
        (mean, variance), unseen = self.beyond(excess), 0.0
        if self.layer:
            is_past = self.encoder.is_past(X)
            outputs, own, unseen = self.layer.outputs(outputs, X, inputs, spread, is_past)
            own = own - unseen
        if self.monotone:
            drawn = self.monotone.draws(X, inputs)
            outputs = combined(outputs, 0.0, drawn.mean(axis=0))
            # Elsewhere a variance that follows a constrained column would bend the mean.
            own = own if is_bent(self.likelihood) else own + drawn.var(axis=0)
        for forecast in self.forecasts:
            shift, drift = forecast(X, self.centre(outputs))
            mean, variance = mean + shift, variance + drift
            outputs = forecast.narrowed(X, outputs)
            own = own * np.where(forecast.present.is_later(X)[:, None], forecast.unshared, 1.0)
        if not isinstance(mean, float):
            outputs = combined(outputs, 0.0, mean + 0 * self.centre(outputs))
        if self.layer and self.layer.extrapolation and not isinstance(variance + unseen, float):
            # Held-out rows say nothing of new groups, far rows or the future: undo their factor.
            variance, unseen = (variance + unseen) / self.calibration.epistemic_factor, 0.0
        variance = variance + unseen + own
        is_sure = isinstance(variance, float) or not (spread and self.posterior.has_spread)
        return outputs if is_sure else widened(self.likelihood, outputs, variance)

    def centre(self, outputs: Outputs) -> Any:
        """Return the predicting outputs' mean over the components."""
        return outputs.mean[..., : self.likelihood.n_targets].mean(axis=0)

    def beyond(self, excess: Any) -> tuple[Any, Any]:
        """Return the mean and the variance that taming hid, given what it took off the inputs."""
        if excess is None:
            return 0.0, 0.0
        if self.layer and self.layer.extrapolation:
            return self.layer.extrapolation(excess)
        return 0.0, UNKNOWN_SLOPE**2 * (excess**2).sum(axis=1)[:, None]

    def _distribution(self, versions: list[Any], offset: Any, device: Any, spread: bool) -> Any:
        """Return the even mixture of the distributions of some versions of the same rows."""
        outputs = Outputs.mixed([self.outputs(X, device, spread) for X in versions])
        scaled = self.scaled_distribution(outputs, offset, spread)
        return scaled if self.likelihood.classifies else InUnits.of(scaled, self.targets)

    def scaled_distribution(
        self, outputs: Outputs, offset: np.ndarray | None, spread: bool = True
    ) -> Any:
        """Return the calibrated distribution of the classes, or of the scaled targets."""
        if self.targets.lenient and self.targets.seen is not None:
            mean = self.likelihood.tamed(outputs.mean, outputs.variance, self.targets.seen[1])
            outputs = outputs._replace(mean=mean)
        seen = self.targets.seen
        extent = None if seen is None else np.ptp(self.targets.transform(seen), axis=0)
        return self.calibration.distribution(self.likelihood, outputs.plus(offset), extent, spread)
