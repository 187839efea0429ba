"""
The posterior closes on backpropagation
=======================================

As the temperature falls, Langevin's draws gather on the network that an optimiser finds.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksva import BackpropMLPRegressor, LangevinMLPRegressor

rng = np.random.default_rng(0)
X, grid = rng.uniform(-2, 2, (40, 1)), np.linspace(-2, 2, 200)[:, None]
y = np.tanh(2 * X[:, 0]) + X[:, 0] ** 2 / 4 + rng.normal(0, 0.3, 40)

network = {"hidden_layer_sizes": (2,), "activation": "tanh", "scaling": "none", "random_state": 0}
fitted = BackpropMLPRegressor(alpha=0, max_iter=3000, error_bars=False, **network).fit(X, y)
start = [layer.detach().numpy() for layer in fitted.to_torch().parameters()]

_, axes = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True, layout="constrained")
for temperature, ax in zip((1, 0.1, 0.001), axes, strict=True):
    model = LangevinMLPRegressor(
        temperature=temperature, noise_std=0.3, alpha=0.1, initial_weights=start, **network
    ).fit(X, y)
    mean, std = model.predict(grid), model.predict_std(grid, kind="epistemic")
    ax.fill_between(grid[:, 0], mean - 2 * std, mean + 2 * std, alpha=0.3, label="2 std")
    ax.plot(grid, mean, label="Posterior mean")
    ax.plot(grid, fitted.predict(grid), "--", label="Backpropagation")
    ax.scatter(X, y, s=8, color="black")
    ax.set_title(f"temperature={temperature}")
axes[0].legend()
plt.show()
