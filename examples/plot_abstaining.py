"""
Abstaining on doubtful and on strange rows
==========================================

Declining the rows of highest entropy raises the accuracy on the rest. But a fifth of these test
rows were recorded in the wrong units, and the classifier is sure of them. Novelty finds them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from sksva import PBPClassifier

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
X_test.iloc[::5] *= 4

model = PBPClassifier(random_state=0).fit(X, y)
correct, entropy = model.predict(X_test) == y_test.to_numpy(), model.predict_entropy(X_test)
strange = model.predict_novelty(X_test) > np.quantile(model.predict_novelty(X), 0.99)

answered = np.arange(1, len(correct) + 1)
_, ax = plt.subplots(layout="constrained")
for label, risk in (("By entropy", entropy), ("Strange rows last", entropy + strange)):
    ax.plot(answered / len(correct), np.cumsum(correct[np.argsort(risk)]) / answered, label=label)
ax.set(xlabel="Share of rows answered, safest first", ylabel="Accuracy on them")
ax.legend()
plt.show()
