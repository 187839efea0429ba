"""
Active learning with the epistemic std
======================================

Most of the pool lies in one small region. Labelling the rows that the model is least
sure of spreads the labels out, and the error falls sooner than with random labels.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import root_mean_squared_error

from sksva import PBPRegressor

rng = np.random.default_rng(0)
pool = np.vstack([rng.normal(0, 0.4, (1900, 2)), rng.uniform(-3, 3, (100, 2))])
X_test = rng.uniform(-3, 3, (1000, 2))
labels, y_test = (np.sin(X[:, 0]) + X[:, 1] ** 2 / 4 for X in (pool, X_test))
labels += rng.normal(0, 0.05, len(pool))

_, ax = plt.subplots(layout="constrained")
sizes = range(20, 121, 10)
for strategy in ("Largest epistemic std", "Random"):
    known, errors = np.arange(20), []
    for _ in sizes:
        model = PBPRegressor(random_state=0).fit(pool[known], labels[known])
        errors.append(root_mean_squared_error(y_test, model.predict(X_test)))
        doubt = (
            rng.random(len(pool)) if strategy == "Random" else model.predict_std(pool, "epistemic")
        )
        doubt[known] = -1
        known = np.append(known, np.argsort(doubt)[-10:])
    ax.plot(sizes, errors, marker="o", label=strategy)
ax.set(xlabel="Labelled rows", ylabel="RMSE over the whole region", ylim=(0, None))
ax.legend()
plt.show()
