"""
Abstaining on a data frame with categories and missing values
=============================================================

A pipeline encodes and imputes, and ``sksva.predict_dist`` sees through it. Declining the
rows of highest entropy raises the accuracy on the rest.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import sksva

frame, y = load_breast_cancer(return_X_y=True, as_frame=True)
numbers = ["mean texture", "mean smoothness", "mean concavity", "mean symmetry"]
size = pd.qcut(frame["mean area"], 3, labels=["small", "medium", "large"])
X = frame[numbers].assign(size=size)
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.15)

columns = make_column_transformer(
    (SimpleImputer(add_indicator=True), numbers), (OneHotEncoder(), ["size"])
)
model = make_pipeline(columns, sksva.PBPClassifier(random_state=0))
dist = sksva.cross_val_predict_dist(model, X, y, cv=5)

correct = (dist.classes[dist.mean().argmax(axis=1)] == y.to_numpy())[np.argsort(dist.entropy())]
answered = np.arange(1, len(y) + 1)
_, ax = plt.subplots(layout="constrained")
ax.plot(answered / len(y), np.cumsum(correct) / answered)
ax.set(xlabel="Share of rows answered, surest first", ylabel="Out-of-fold accuracy on them")
plt.show()
