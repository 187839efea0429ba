"""
Lifetimes that are cut short
============================

Generated machines run under different loads, and many still work when their trial ends. ``y_upper``
says that their lifetimes lie beyond the time observed.
Taken as failures, they shorten every prediction.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from sksva import PBPRegressor


def law(load: np.ndarray) -> stats.rv_continuous:
    """Return the true distribution of a lifetime."""
    return stats.lognorm(0.5, scale=60 * np.exp(-1.5 * load))


rng = np.random.default_rng(0)
X = rng.uniform(0, 1, (1500, 1))
life, trial = law(X[:, 0]).rvs(random_state=rng), rng.uniform(5, 80, 1500)
y, working = np.minimum(life, trial), life > trial

model = PBPRegressor(random_state=0).fit(X, y, y_upper=np.where(working, np.inf, y))
naive = PBPRegressor(random_state=0).fit(X, y)
print(f"{working.mean():.0%} are censored. The likelihood is {model.likelihood_}.")

grid, months = np.linspace(0, 1, 50), np.linspace(1, 120, 60)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for label, fitted in (("With y_upper", model), ("Without", naive)):
    left.plot(grid, fitted.predict_dist(grid[:, None]).quantile(0.5), label=label)
    right.plot(months, 1 - fitted.predict_dist(np.full((60, 1), 0.2)).cdf(months))
left.plot(grid, law(grid).median(), "--", color="black", label="True")
right.plot(months, law(np.array(0.2)).sf(months), "--", color="black")
left.set(xlabel="Load", ylabel="Median lifetime, months")
right.set(xlabel="Months", ylabel="Share still working, at a load of 0.2")
left.legend()
plt.show()
