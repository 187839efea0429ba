"""
A forecast with a fan of intervals
==================================

The only column is a date. The trend and the season go on, and the intervals widen with the horizon.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sksva import PBPRegressor

rng, months = np.random.default_rng(0), np.arange(144)
X = pd.DataFrame({"month": pd.date_range("2014-01", periods=144, freq="MS")})
logs = rng.normal(0.006, 0.015, 144).cumsum() + 0.15 * np.sin(np.pi * months / 6)
sales = 100 * rng.lognormal(logs, 0.02)

future = PBPRegressor(random_state=0).fit(X[:108], sales[:108]).predict_dist(X[108:])

_, ax = plt.subplots(layout="constrained")
for coverage in (0.5, 0.8, 0.95):
    ax.fill_between(X["month"][108:], *future.interval(coverage).T, color="C0", alpha=0.2, lw=0)
ax.plot(X["month"][108:], future.mean(), label="Forecast, with 50%, 80% and 95% intervals")
ax.plot(X["month"], sales, "k.", markersize=3, label="Sales")
ax.legend()
plt.show()
