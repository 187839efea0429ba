"""Displays in scikit-learn's style. They need matplotlib, the ``plot`` extra."""

from ._explanations import AttributionDisplay, ImportanceDisplay, PartialDependenceDisplay
from ._intervals import IntervalCalibrationDisplay, PredictionBandDisplay
from ._training import ChainTraceDisplay, GrowthHistoryDisplay

__all__ = [
    "AttributionDisplay",
    "ChainTraceDisplay",
    "GrowthHistoryDisplay",
    "ImportanceDisplay",
    "IntervalCalibrationDisplay",
    "PartialDependenceDisplay",
    "PredictionBandDisplay",
]
