"""Bayesian and self-sizing neural networks as scikit-learn estimators."""

from . import metrics, plotting
from ._adf.estimators import EBPClassifier, EBPRegressor, PBPClassifier, PBPRegressor
from ._backprop.fixed import BackpropMLPClassifier, BackpropMLPRegressor
from ._backprop.growing import GrowingCNNClassifier, GrowingMLPClassifier, GrowingMLPRegressor
from ._mcmc.estimators import (
    HamiltonianMLPClassifier,
    HamiltonianMLPRegressor,
    LangevinMLPClassifier,
    LangevinMLPRegressor,
)
from ._workflow import cross_val_predict_dist, predict_dist

__version__ = "0.1.0"

__all__ = [
    "BackpropMLPClassifier",
    "BackpropMLPRegressor",
    "EBPClassifier",
    "EBPRegressor",
    "GrowingCNNClassifier",
    "GrowingMLPClassifier",
    "GrowingMLPRegressor",
    "HamiltonianMLPClassifier",
    "HamiltonianMLPRegressor",
    "LangevinMLPClassifier",
    "LangevinMLPRegressor",
    "PBPClassifier",
    "PBPRegressor",
    "cross_val_predict_dist",
    "metrics",
    "plotting",
    "predict_dist",
]
