import numpy as np
import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from support import CLASSES, CLASSIFIERS, data_for, quick

pytestmark = pytest.mark.usefixtures("light")

# A weight of 2 and a repeated row give different batches, so the fits agree only
# statistically, which test_weights_count_observations checks.
REASON = "stochastic training: equal in distribution only"
EXPECTED = {
    "check_sample_weight_equivalence_on_dense_data": REASON,
    "check_sample_weight_equivalence_on_sparse_data": REASON,
}


@parametrize_with_checks(
    [quick(kind) for kind in CLASSES], expected_failed_checks=lambda _: EXPECTED
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", CLASSES)
def test_data_frame_column_names(kind):
    check_dataframe_column_names_consistency(kind.__name__, quick(kind))


@pytest.mark.parametrize("kind", CLASSES)
def test_no_tag_excuses_the_estimator(kind):
    tags = get_tags(kind())
    assert not tags.non_deterministic
    assert not (tags.classifier_tags or tags.regressor_tags).poor_score


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.slow
def test_weights_count_observations(kind):
    """Over seeds, weighted fits match fits on repeated rows, and differ from plain ones."""
    X, y = data_for(kind, n=240)
    X_new = X[:40] * 0.8
    # The second half contradicts the first, and has three times the weight.
    y[120:] = (y[120:] + 1) % 3 if kind in CLASSIFIERS else y[120:] + 2
    weight = np.repeat([1, 3], 120)

    def mean_prediction(*rows):
        models = [quick(kind, random_state=seed).fit(*rows) for seed in range(6)]
        return np.mean([model.predict_dist(X_new).mean() for model in models], axis=0)

    weighted = mean_prediction(X, y, weight)
    repeated = mean_prediction(X.repeat(weight, axis=0), y.repeat(weight))
    plain = mean_prediction(X, y)
    assert np.abs(weighted - repeated).mean() < 0.5 * np.abs(plain - repeated).mean()
