"""Stores models in the current pickle format. Run it once for each new format.

PYTHONPATH=tests python tests/stored/make.py
"""

import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from support import CLASSES, HEADLINE, answers, data_for, quick

import sksva
from sksva._estimator.persistence import FORMAT_VERSION

VARIANTS = [(kind, {}) for kind in CLASSES]
VARIANTS += [
    (kind, {"likelihood": name})
    for kind in HEADLINE
    for name in ("gaussian", "heteroscedastic", "student_t", "poisson", "negative_binomial")
]
VARIANTS += [
    (sksva.GrowingCNNClassifier, {"image_shape": (2, 2)}),
    (sksva.EBPClassifier, {"activation": "sign", "weights": "binary", "softmax": "log_bound"}),
]

cases = []
for number, (kind, parameters) in enumerate(VARIANTS):
    X, y = data_for(kind, n=60, d=4)
    X[:, 1] = np.exp(2 * X[:, 1])  # a column that gets warped
    if "likelihood" in parameters:
        y = np.round(2 * (y - y.min()))
    elif y.dtype.kind == "i" and number % 4 == 0:
        y = np.where(y > 0, "yes", "no")
    model = quick(kind, **parameters).fit(X, y)
    cases.append({"model": model, "X": X, "y": y, "answers": answers(model, X)})
for kind in (*HEADLINE, sksva.BackpropMLPRegressor):
    X, y = data_for(kind, n=200, d=20)  # columns that get dropped
    for rows in (X, sparse.csr_array(np.round(X[:, [0, 1, -1]]))):
        model = quick(kind).fit(rows, y)
        cases.append({"model": model, "X": rows, "y": y, "answers": answers(model, rows)})
with (Path(__file__).parent / f"format_{FORMAT_VERSION}.pickle").open("xb") as file:
    pickle.dump(cases, file)
