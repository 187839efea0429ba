"""
Pricing insurance
=================

Generated policies, most of which never claim. Claim counts are fitted with each policy's time in
force as its exposure, and a year's cost is fitted directly. The likelihoods are left to ``"auto"``.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksva import PBPRegressor

rng = np.random.default_rng(0)
age, power, years = rng.uniform(18, 80, 8000), rng.normal(size=8000), rng.uniform(0.1, 1, 8000)
rate = 0.2 * (1 + 3 * np.exp((18 - age) / 8)) * np.exp(0.2 * power)
size = 1500 * np.exp(0.3 * power)
X, claims = np.column_stack([age, power]), rng.poisson(rate * years)
cost = rng.gamma(2 * rng.poisson(rate), size / 2)
train, new = slice(5000), slice(5000, None)

frequency = PBPRegressor(random_state=0).fit(X[train], claims[train], exposure=years[train])
premium = PBPRegressor(random_state=0).fit(X[train], cost[train])
print("Likelihoods:", frequency.likelihood_, "and", premium.likelihood_)
expected = frequency.predict(X[new], exposure=years[new]).sum()
print(f"Claims on new policies: {expected:.0f} predicted, {claims[new].sum()} made")
print(f"Their cost: {premium.predict(X[new]).sum():,.0f} predicted, {cost[new].sum():,.0f} paid")

# %%
# The premium is the mean cost. The same distribution gives the chance of a year without claims.

grid = np.column_stack([np.linspace(18, 80, 100), np.zeros(100)])
true_rate, dist = 0.2 * (1 + 3 * np.exp((18 - grid[:, 0]) / 8)), premium.predict_dist(grid)
panels = {
    "Claims a year": (frequency.predict(grid), true_rate),
    "Premium": (dist.mean(), 1500 * true_rate),
    "Chance of no cost": (dist.cdf(0), np.exp(-true_rate)),
}
_, axes = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
for (title, (predicted, truth)), ax in zip(panels.items(), axes, strict=True):
    ax.plot(grid[:, 0], predicted, label="Predicted")
    ax.plot(grid[:, 0], truth, "--", color="black", label="True")
    ax.set(title=title, xlabel="Driver's age")
axes[0].legend()
plt.show()
