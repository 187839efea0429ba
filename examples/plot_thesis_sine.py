"""
Three ways to fit a sine
========================

Figure 2.2 of the thesis: gradient descent, uncorrected Langevin, and Langevin with its
noise passed through the activation. The last is no valid sampler, although with an odd
activation such as tanh it looks like one at a lower temperature.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksva import LangevinMLPRegressor

X = np.random.default_rng(0).uniform(0, 2 * np.pi, (50, 1))
y, grid = np.sin(X[:, 0]), np.linspace(-1, 2 * np.pi + 1, 200)[:, None]
variants = {
    "Gradient descent": {"temperature": 0},
    "Uncorrected Langevin": {},
    "Noise through the activation": {"noise_through_activation": True},
}

_, axes = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True, layout="constrained")
for (title, settings), ax in zip(variants.items(), axes, strict=True):
    model = LangevinMLPRegressor(
        hidden_layer_sizes=(20, 20),
        activation="tanh",
        dynamics="overdamped",
        noise_std=0.1,
        n_chains=1,
        max_iter=6000,
        random_state=0,
        **settings,
    ).fit(X, y)
    mean, std = model.predict(grid), model.predict_std(grid, kind="epistemic")
    ax.fill_between(grid[:, 0], mean - std, mean + std, color="green", alpha=0.3, label="1 std")
    ax.plot(grid, mean, color="darkgreen", label="Prediction")
    ax.plot(grid, np.sin(grid), color="red", linewidth=1, label="Truth")
    ax.scatter(X, y, s=8)
    ax.set_title(title)
axes[0].legend()
plt.show()
