"""
Traces of Bayesian logistic regression
======================================

Figure 2.3 of the thesis. Both variants of uncorrected Langevin start at (2, 2) and settle
near the true weights, (-1, 1). Rectified noise has a positive mean, so that variant
settles a little above the posterior and with less spread.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from sksva import LangevinMLPClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(5000, 2)) + rng.choice([-1, 1], (5000, 1)) * [1, -1]
y = rng.random(5000) < expit(X @ [-1, 1])

_, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
for rectified, ax in zip((False, True), axes, strict=True):
    model = LangevinMLPClassifier(
        hidden_layer_sizes=(),
        activation="relu",
        dynamics="overdamped",
        noise_through_activation=rectified,
        initial_weights=[[[2], [2], [0]]],
        step_size=0.01,
        precondition=False,
        alpha=1,
        batch_size=5000,
        n_chains=1,
        n_warmup=0,
        max_iter=600,
        max_draws=600,
        scaling="none",
        random_state=0,
    )
    with warnings.catch_warnings():
        # The approach from the start is kept on purpose, and the estimator objects to it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(X, y)
    ax.plot(model.weights_[0][0, :, :2, 0], linewidth=1, label=["$w_1$", "$w_2$"])
    ax.hlines([-1, 1], 0, 600, color="black", linestyle=":")
    ax.set(title="Noise through ReLU" if rectified else "Gaussian noise", xlabel="Step")
axes[0].legend()
plt.show()
