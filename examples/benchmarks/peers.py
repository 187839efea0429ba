"""Other libraries' models, each on scaled data and with its settings stated."""

from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

WIDTHS = [(10,), (25,), (50,), (100,), (200,)]


def width_search(model: Any, seed: int) -> GridSearchCV:
    """Return a 3-fold search over the width of one hidden layer."""
    return GridSearchCV(
        model,
        {"hidden_layer_sizes": WIDTHS},
        cv=KFold(3, shuffle=True, random_state=seed),
        scoring="neg_mean_squared_error",
    )


def mlp_search(seed: int) -> Any:
    """Return the width search of scikit-learn's MLP, with X and y standardised."""
    search = width_search(MLPRegressor(random_state=seed), seed)
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), search), transformer=StandardScaler()
    )


def mlp_classifier(seed: int) -> Any:
    """Return scikit-learn's default MLP classifier on standardised features."""
    return make_pipeline(StandardScaler(), MLPClassifier(random_state=seed))


def poisson_mlp(seed: int) -> Any:
    """Return scikit-learn's Poisson MLP on standardised features."""
    model = MLPRegressor(loss="poisson", random_state=seed)
    return make_pipeline(StandardScaler(), model)


def ngboost(seed: int) -> Any:
    """Return NGBoost at its defaults."""
    from ngboost import NGBRegressor

    return NGBRegressor(random_state=seed, verbose=False)


class BDE(RegressorMixin, BaseEstimator):
    """Bayesian deep ensembles from sklearn-contrib-bde, on standardised data."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> "BDE":
        from bde import BdeRegressor

        self.scaler_, self.center_, self.scale_ = (StandardScaler().fit(X), y.mean(), y.std())
        self.model_ = BdeRegressor(
            n_members=4,
            hidden_layers=[16, 16],
            epochs=1000,
            patience=20,
            lr=1e-2,
            warmup_steps=5000,
            n_samples=2000,
            n_thinning=20,
            seed=self.seed,
        )
        self.model_.fit(self.scaler_.transform(X), (y - self.center_) / self.scale_)
        return self

    def normals(self, X: np.ndarray) -> Any:
        """Return each draw's Gaussian, shaped (draws, rows)."""
        raw = np.asarray(self.model_.predict(self.scaler_.transform(X), raw=True), float)
        mean, std = np.moveaxis(raw.reshape(-1, len(X), 2), -1, 0)
        std = np.logaddexp(0, std) + 1e-6
        return stats.norm(self.center_ + self.scale_ * mean, self.scale_ * std)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.normals(X).mean().mean(axis=0)
