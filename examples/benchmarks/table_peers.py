"""Peers on raw frames. A regressor among them gives a mean, and its quantiles at ``LEVELS``."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from datasets import Split
from sklearn.ensemble import RandomForestClassifier
from tables import as_numbers

LEVELS = (np.arange(20) + 0.5) / 20
Prediction = tuple[np.ndarray, np.ndarray]  # means and quantiles, or classes and probabilities


def with_text(X: pd.DataFrame) -> pd.DataFrame:
    """Return a frame whose other columns than numbers are strings, without gaps."""
    text = X.select_dtypes(exclude="number").columns
    return X.assign(**{name: X[name].astype(object).fillna("missing").astype(str) for name in text})


class CatBoost:
    """Up to 1,000 trees, stopped 50 rounds after the best on the last fifth."""

    def __init__(self, quantiles: bool = False) -> None:
        loss = f"MultiQuantile:alpha={','.join(map(str, LEVELS))}"
        self.settings = (
            {"loss_function": loss, "learning_rate": 0.1} if quantiles else {"learning_rate": 0.06}
        )

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        import catboost

        kind = catboost.CatBoostClassifier if y.dtype.kind == "U" else catboost.CatBoostRegressor
        X, cut = with_text(X), 4 * len(y) // 5
        self.held = X[cut:], y[cut:]
        self.model = kind(
            **self.settings,
            cat_features=list(X.select_dtypes(exclude="number")),
            thread_count=1,
            allow_writing_files=False,
            verbose=0,
        ).fit(X[:cut], y[:cut], eval_set=self.held, early_stopping_rounds=50)

    def answer(self, X: pd.DataFrame) -> Prediction:
        """Add the quantiles of the held-out residuals to each mean, unless it fitted its own."""
        if self.held[1].dtype.kind == "U":
            return self.model.classes_, self.model.predict_proba(with_text(X))
        if "loss_function" in self.settings:
            quantiles = self.model.predict(with_text(X))
            return quantiles.mean(axis=1), quantiles
        mean, residuals = (
            self.model.predict(with_text(X)),
            self.held[1] - self.model.predict(self.held[0]),
        )
        return mean, mean[:, None] + np.quantile(residuals, LEVELS)


def forest(data: Split) -> Prediction:
    """Fit a quantile forest with leaves of 3 and half the columns, or a default random forest."""
    from quantile_forest import RandomForestQuantileRegressor

    X, X_test, y, _ = as_numbers(data)
    if y.dtype.kind == "U":
        model = RandomForestClassifier(300, random_state=0).fit(X, y)
        return model.classes_, model.predict_proba(X_test)
    model = RandomForestQuantileRegressor(
        200, min_samples_leaf=3, max_features=0.5, max_samples_leaf=None, random_state=0
    ).fit(X, y)
    return model.predict(X_test, "mean"), model.predict(X_test, LEVELS.tolist())


def real_mlp(data: Split) -> Prediction:
    """Fit pytabkit's RealMLP with its tuned defaults, and a pinball loss or plain cross-entropy."""
    import pytabkit

    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    medians = data.X.median(numeric_only=True)
    X, X_test = (with_text(part.fillna(medians)) for part in data[:2])
    shared: dict[str, Any] = {"device": "cpu", "n_threads": 1, "random_state": 0, "verbosity": 0}
    if data.y.dtype.kind == "U":
        model = pytabkit.RealMLP_TD_Classifier(
            val_metric_name="cross_entropy", use_ls=False, **shared
        )
        return model.fit(X, data.y).classes_, model.predict_proba(X_test)
    loss = f"multi_pinball({','.join(map(str, LEVELS))})"
    model = pytabkit.RealMLP_TD_Regressor(train_metric_name=loss, val_metric_name=loss, **shared)
    quantiles = model.fit(X, data.y).predict(X_test)
    return quantiles.mean(axis=1), quantiles
