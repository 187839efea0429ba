"""
Bayesian optimisation by Thompson sampling
==========================================

Each round draws one function from the posterior, and tries the point where that is lowest.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksva import PBPRegressor


def experiment(X: np.ndarray) -> np.ndarray:
    """Stand in for something that is costly to measure."""
    return np.sin(9 * X[:, 0]) + 3 * (X[:, 0] - 0.6) ** 2


grid = np.linspace(0, 1, 400)[:, None]
X = np.array([[0.02], [0.15], [0.3], [0.75], [0.98]])
_, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for turn in range(7):
    model = PBPRegressor().fit(X, experiment(X))
    functions = model.sample_functions(grid, 20, random_state=turn)
    chosen = grid[functions[:, 0].argmin()]
    if turn % 3 == 0:
        ax = axes[turn // 3]
        ax.plot(grid, functions, color="tab:blue", alpha=0.2)
        ax.plot(grid, experiment(grid), "k:", X, experiment(X), "ko")
        ax.axvline(chosen.item(), color="tab:red")
        ax.set(title=f"{len(X)} points, and the next", ylim=(-2, 3))
    X = np.vstack([X, chosen])
plt.show()
