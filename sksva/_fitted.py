"""All that a fitted estimator knows, apart from its public attributes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ._columns.encoder import Encoder
from ._data.batches import to_inputs
from ._data.targets import TargetScaler
from ._data.tracking import Tracker
from ._engines.devices import choose_device
from ._likelihoods import Likelihood
from ._predictive.calibration import Calibration
from ._predictive.posterior import Posterior
from ._predictive.units import InUnits
from ._storage import Stored


@dataclass(frozen=True)
class Stream(Stored, tag="stream"):
    """How far ``partial_fit`` has come. A classifier tracks no targets."""

    rows: int
    weight: float
    settled: bool  # only a model that partial_fit starts is unsettled
    targets: Tracker | None = None
    units: TargetScaler | None = None  # the targets' standard units, when last adopted
    outside: float = 0.0  # the recent share of rows that an automatic likelihood could not explain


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

    def distributions(
        self, X: Any, device: Any, spread: bool, offset: np.ndarray | None = None
    ) -> Iterator[Any]:
        """Yield the predictive distribution of validated rows, a chunk at a time."""
        encoder, posterior, likelihood = self.encoder, self.posterior, self.likelihood
        if spread and not posterior.has_spread:
            raise ValueError(
                "This model was fitted with error_bars=False, so it gives only point "
                "predictions. Fit it again with error_bars=True."
            )
        # A model that was fitted on a GPU predicts wherever it is loaded.
        device = choose_device(device, posterior.work * X.shape[0] / 100, fall_back=True)
        stays_sparse = sparse.issparse(X) and encoder.keeps_sparsity
        for part in posterior.slices(X, 0 if stays_sparse else X.shape[1]):
            outputs = posterior.outputs(to_inputs(encoder.transform(X[part]), device), spread)
            outputs = outputs.plus(None if offset is None else offset[part])
            scaled = self.calibration.distribution(likelihood, outputs)
            yield scaled if likelihood.classifies else InUnits(scaled, self.targets)
