"""
Explaining a model of a frame
=============================

Distance and the weekend set a delivery's time, and the carrier sets only its noise.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sksva import PBPRegressor
from sksva.inspection import summary
from sksva.plotting import AttributionDisplay, ImportanceDisplay, PartialDependenceDisplay

rng, n = np.random.default_rng(0), 800
X = pd.DataFrame(
    {
        "km": rng.gamma(2, 4, n),
        "ordered": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(120, size=n), "D"),
        "carrier": rng.choice(["bike", "car", "van"], n),
        "parcels": np.where(rng.random(n) < 0.1, np.nan, rng.integers(1, 6, n)),
    }
)
minutes = 30 + 8 * np.sqrt(X.km) + 6 * (X.ordered.dt.day_of_week >= 5)
minutes += np.where(X.carrier == "van", 6, 1.5) * rng.normal(size=n)

model = PBPRegressor(random_state=0).fit(X, minutes)
summary(model)

# %%
# Which columns matter, and how the time rises with the distance:
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
ImportanceDisplay.from_estimator(model, X, ax=left)
PartialDependenceDisplay.from_estimator(model, X, "km", ax=right)

# %%
# Why the first delivery is predicted as it is:
AttributionDisplay.from_estimator(model, X, row=0)
plt.show()
