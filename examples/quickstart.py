"""Tune a pipeline for each family on real data, score its error bars, and reload it."""

import pickle

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

import sksva
from sksva.metrics import interval_coverage, log_likelihood_scorer


def tuned(model: object, grid: dict, X: np.ndarray, y: np.ndarray) -> Pipeline:
    """Search a pipeline's settings, and return the best after a trip through pickle."""
    pipeline = Pipeline([("impute", SimpleImputer()), ("model", model)])
    search = GridSearchCV(pipeline, grid, scoring=log_likelihood_scorer, cv=3, n_jobs=2)
    reloaded = pickle.loads(pickle.dumps(search.fit(X, y).best_estimator_))
    assert np.array_equal(reloaded.predict(X), search.predict(X))
    print(f"{type(model).__name__}: chose {search.best_params_}, and reloaded its pickle")
    return reloaded


def main() -> None:
    """Run the three families."""
    X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    for model, grid in [
        (sksva.PBPRegressor(random_state=0), {"model__hidden_layer_sizes": [(), "auto"]}),
        (sksva.GrowingMLPRegressor(random_state=0), {"model__gamma": [1, 10]}),
    ]:
        pipeline = tuned(model, grid, X, y)
        mean, std = pipeline.predict(X_test, return_std=True)
        covered = interval_coverage(y_test, sksva.predict_dist(pipeline, X_test).interval(0.9))
        error = root_mean_squared_error(y_test, mean)
        print(f"  RMSE {error:.1f}, mean std {std.mean():.1f}, 90% intervals cover {covered:.0%}")

    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    model = sksva.LangevinMLPClassifier(max_iter=3000, random_state=0)
    pipeline = tuned(model, {"model__hidden_layer_sizes": [(8,), (32,)]}, X, y)
    std = pipeline[-1].predict_std(pipeline[:-1].transform(X_test))
    error = 1 - pipeline.score(X_test, y_test)
    print(f"  error rate {error:.1%}, mean std of a probability {std.mean():.3f}")


if __name__ == "__main__":
    main()
