"""Other libraries' models, each on scaled data and with its settings stated."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

WIDTHS = [(10,), (25,), (50,), (100,), (200,)]
BDE_SETTINGS = {
    "n_members": 4,
    "hidden_layers": [16, 16],
    "epochs": 1000,
    "patience": 20,
    "lr": 1e-2,
    "warmup_steps": 5000,
    "n_samples": 2000,
    "n_thinning": 20,
}


def width_search(model: Any, seed: int) -> GridSearchCV:
    """Return a 3-fold search over the width of one hidden layer."""
    return GridSearchCV(
        model,
        {"hidden_layer_sizes": WIDTHS},
        cv=KFold(3, shuffle=True, random_state=seed),
        scoring="neg_mean_squared_error",
    )


def standardised(model: Any) -> Any:
    """Return a regressor on standardised features and targets."""
    pipeline = make_pipeline(StandardScaler(), model)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def mlp_search(seed: int) -> Any:
    """Return the width search of scikit-learn's MLP."""
    return standardised(width_search(MLPRegressor(random_state=seed), seed))


def poisson_mlp(seed: int) -> Any:
    """Return scikit-learn's Poisson MLP on standardised features."""
    model = MLPRegressor(loss="poisson", random_state=seed)
    return make_pipeline(StandardScaler(), model)


class Normals(NamedTuple):
    """An equal mixture of Gaussians for each row. Both arrays are (components, rows)."""

    means: np.ndarray
    stds: np.ndarray

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        return special.logsumexp(stats.norm(*self).logpdf(y), axis=0) - np.log(len(self.means))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return stats.norm(*self).cdf(y).mean(axis=0)

    def sample(self, n_samples: int, random_state: int) -> np.ndarray:
        rng = np.random.default_rng(random_state)
        chosen = rng.integers(len(self.means), size=n_samples)
        return rng.normal(self.means[chosen], self.stds[chosen]).T


class Probabilistic(RegressorMixin, BaseEstimator):
    """A peer on standardised data, whose distribution is asked for as ours are."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _make(self, n_columns: int) -> Any:
        raise NotImplementedError

    def _normals(self, X: np.ndarray) -> Any:
        """Return the components' means and stds."""
        raise NotImplementedError

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.scaler_, self.center_, self.scale_ = StandardScaler().fit(X), y.mean(), y.std()
        self.model_ = self._make(X.shape[1])
        self.model_.fit(self.scaler_.transform(X), (y - self.center_) / self.scale_)
        return self

    def predict_dist(self, X: np.ndarray) -> Normals:
        means, stds = map(np.atleast_2d, self._normals(self.scaler_.transform(X)))
        return Normals(self.center_ + self.scale_ * means, self.scale_ * stds)

    def predict(self, X: np.ndarray, return_std: bool = False) -> Any:
        means, stds = self.predict_dist(X)
        std = np.sqrt(means.var(axis=0) + (stds**2).mean(axis=0))
        return (means.mean(axis=0), std) if return_std else means.mean(axis=0)


class GaussianProcess(Probabilistic):
    """A Matérn 5/2 kernel with a length scale per column, plus noise, by marginal likelihood."""

    def _make(self, n_columns: int) -> Any:
        kernel = 1.0 * Matern(np.full(n_columns, n_columns**0.5), nu=2.5) + WhiteKernel(0.1)
        return GaussianProcessRegressor(kernel, random_state=self.seed)

    def _normals(self, X: np.ndarray) -> Any:
        return self.model_.predict(X, return_std=True)


class NGBoost(Probabilistic):
    """NGBoost at its defaults."""

    def _make(self, n_columns: int) -> Any:
        from ngboost import NGBRegressor

        return NGBRegressor(random_state=self.seed, verbose=False)

    def _normals(self, X: np.ndarray) -> Any:
        dist = self.model_.pred_dist(X)
        return dist.loc, dist.scale


class BDE(Probabilistic):
    """Bayesian deep ensembles from sklearn-contrib-bde."""

    def _make(self, n_columns: int) -> Any:
        from bde import BdeRegressor

        return BdeRegressor(seed=self.seed, **BDE_SETTINGS)

    def _normals(self, X: np.ndarray) -> Any:
        raw = np.asarray(self.model_.predict(X, raw=True), float)
        mean, std = np.moveaxis(raw.reshape(-1, len(X), 2), -1, 0)
        return mean, np.logaddexp(0, std) + 1e-6


class Skorch(BaseEstimator):
    """A 64-64 ReLU network: Adam at 0.003 for up to 200 epochs, stopped on a tenth of the rows."""

    def __init__(self, seed: int, device: str = "cpu") -> None:
        self.seed, self.device = seed, device

    def _train(self, kind: str, loss: Any, X: np.ndarray, y: np.ndarray, n_outputs: int) -> Self:
        import skorch

        torch.manual_seed(self.seed)
        hidden = nn.Linear(X.shape[1], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        self.model_ = getattr(skorch, kind)(
            nn.Sequential(*hidden, nn.Linear(64, n_outputs)),
            criterion=loss,
            optimizer=torch.optim.Adam,
            lr=0.003,
            max_epochs=200,
            iterator_train__shuffle=True,
            train_split=skorch.dataset.ValidSplit(0.1, random_state=self.seed),
            callbacks=[skorch.callbacks.EarlyStopping(patience=20, load_best=True)],
            device=self.device,
            verbose=0,
        ).fit(np.float32(X), y)
        return self


class SkorchRegressor(RegressorMixin, Skorch):
    """The network with a squared error."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        return self._train("NeuralNetRegressor", nn.MSELoss, X, np.float32(y[:, None]), 1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(np.float32(X))[:, 0]


class SkorchClassifier(ClassifierMixin, Skorch):
    """The network with a softmax."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        return self._train("NeuralNetClassifier", nn.CrossEntropyLoss, X, y, len(self.classes_))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict_proba(np.float32(X))


def regressor(name: str, seed: int, device: str) -> Any:
    """Return a peer for regression."""
    if name == "boosting":
        return HistGradientBoostingRegressor(random_state=seed)
    if name == "MLP":
        return standardised(MLPRegressor(max_iter=2000, random_state=seed))
    if name == "skorch":
        return standardised(SkorchRegressor(seed, device))
    return {"GP": GaussianProcess, "NGBoost": NGBoost, "bde": BDE}[name](seed)


def classifier(name: str, seed: int, device: str) -> Any:
    """Return a peer for classification. NGBoost's is for two classes."""
    if name == "bde":
        from bde import BdeClassifier

        model = BdeClassifier(seed=seed, **BDE_SETTINGS)
    elif name == "NGBoost":
        from ngboost import NGBClassifier

        model = NGBClassifier(random_state=seed, verbose=False)
    else:
        model = {
            "MLP": MLPClassifier(random_state=seed),
            "GP": GaussianProcessClassifier(1.0 * Matern(5.0, nu=2.5), random_state=seed),
            "boosting": HistGradientBoostingClassifier(random_state=seed),
            "skorch": SkorchClassifier(seed, device),
        }[name]
    return make_pipeline(StandardScaler(), model)
