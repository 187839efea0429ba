"""
Error bars from the three families
==================================

Default settings on raw data: a sine with a gap, whose noise grows from left to right.
"""

import matplotlib.pyplot as plt
import numpy as np

import sksva
from sksva import plotting

rng = np.random.default_rng(0)


def observe(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows from either side of the gap."""
    x = rng.uniform(1, 5, n_rows) * rng.choice([-1, 1], n_rows)
    return x[:, None], np.sin(x) + rng.normal(0, 0.17 + 0.025 * x)


X, y = observe(200)
models = [
    kind(random_state=0).fit(X, y)
    for kind in (sksva.GrowingMLPRegressor, sksva.LangevinMLPRegressor, sksva.PBPRegressor)
]
_, axes = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True, layout="constrained")
for model, ax in zip(models, axes, strict=True):
    plotting.PredictionBandDisplay.from_estimator(model, np.linspace(-7, 7, 200)[:, None], ax=ax)
    ax.scatter(X, y, s=5, color="black")
    ax.set(title=type(model).__name__, ylim=(-3, 3))

# %%
# Calibration on new rows, the growth of the first model, and the chains of the second.

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
X_test, y_test = observe(1000)
for model in models:
    plotting.IntervalCalibrationDisplay.from_estimator(model, X_test, y_test, ax=axes[0])
plotting.GrowthHistoryDisplay.from_estimator(models[0], ax=axes[1])
plotting.ChainTraceDisplay.from_estimator(models[1], ax=axes[2])
plt.show()
