"""Other libraries' models, each on scaled data and with its settings stated."""

from typing import Any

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
