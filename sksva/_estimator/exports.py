"""The methods that hand a fitted model to PyTorch or to ONNX Runtime."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from .._columns.field import Field
from .._engines.devices import usual_arithmetic
from .._export.module import serving_module
from .base import Estimator


class Exporting(Estimator):
    """An estimator with its exports."""

    def to_tensor(self, X: Any) -> torch.Tensor:
        """Return rows as the module of ``to_torch`` takes them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, as ``predict`` takes them.

        Returns
        -------
        torch.Tensor of shape (n_samples, n_features)
            Float64 numbers on the CPU. A missing cell is NaN. A duration is in seconds, and so is
            a time, from 1970. A level is a code, which is negative if it was not learned.
            The scores of any free text follow, in further columns.
        """
        X = self._rows_to_predict(X)
        dense = X.toarray() if sparse.issparse(X) else X
        return torch.from_numpy(np.array(dense, np.float64, order="C"))

    @usual_arithmetic()
    def to_torch(self, return_std: bool = False) -> torch.nn.Module:
        """Return the fitted model, with its scaling and calibration, as a plain PyTorch module.

        Parameters
        ----------
        return_std : bool, default=False
            Whether the module returns what ``predict_std`` gives too, as a pair.

        Returns
        -------
        torch.nn.Module
            A float64 module on the CPU that maps what ``to_tensor`` gives to what ``predict``
            gives for a regressor, or ``predict_proba`` for a classifier. It can be saved and
            loaded without this package. The exposure is 1. A growing or fixed network's layers
            are its ``parameters()``: matrices with a column for each unit, and the biases last.
        """
        fitted = self._require_fitted()
        if return_std:
            fitted.require_spread()
        return serving_module(fitted, len(self._owners), bool(return_std))

    @usual_arithmetic()
    def to_onnx(self, path: Any) -> None:
        """Save the model for ONNX Runtime. This needs the ``onnx`` extra.

        The file has an input of shape (n_samples,) for each column, by its name. Levels are text,
        with "" or "<NA>" for a gap, unless that is a level. Spell them as ``str`` does, but a date
        without its midnight, and an interval's whole ends without ".0". Other columns are float64,
        with NaN for a gap. A duration is in seconds, and so is a time, from 1970 in UTC. Columns
        without names are one matrix "X" or, if some have levels, "x0", "x1" and so on. The outputs
        are "mean" or "probabilities", and "std". The metadata has a classifier's "classes", as
        JSON. The exposure is 1.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        from .._export.onnx_file import write

        fitted, names = self._require_fitted(), getattr(self, "feature_names_in_", None)
        fields = self._schema.fields if self._schema else (Field("number"),) * self.n_features_in_
        names = None if names is None else names.tolist()
        write(path, fitted, names, fields, getattr(self, "classes_", None))
