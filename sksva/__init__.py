"""Bayesian and self-sizing neural networks as scikit-learn estimators.

The estimators are defined here, so that a pickle names only ``sksva.<Class>``, and tools find
their source where that name points.
"""

from . import inspection, metrics, plotting
from ._adf import estimators as _filters
from ._backprop import fixed as _fixed
from ._backprop import growing as _growing
from ._estimator.parameters import public as _public
from ._estimator.workflow import cross_val_predict_dist, predict_dist
from ._mcmc import estimators as _samplers

__version__ = "0.3.0"

__all__ = [
    "BackpropMLPClassifier",
    "BackpropMLPRegressor",
    "EBPClassifier",
    "EBPRegressor",
    "GrowingCNNClassifier",
    "GrowingMLPClassifier",
    "GrowingMLPRegressor",
    "HamiltonianMLPClassifier",
    "HamiltonianMLPRegressor",
    "LangevinMLPClassifier",
    "LangevinMLPRegressor",
    "PBPClassifier",
    "PBPRegressor",
    "cross_val_predict_dist",
    "inspection",
    "metrics",
    "plotting",
    "predict_dist",
]


@_public
class PBPRegressor(_filters.PBPRegression):
    """Regression by probabilistic backpropagation.

    Every weight has a mean and a variance, which each row updates in closed form. There
    is no learning rate. See Hernández-Lobato and Adams (2015).

    See Also
    --------
    LangevinMLPRegressor : Slower, with a better predictive distribution.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import PBPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PBPRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.predict_interval(X[400:], coverage=0.9).shape
    (42, 2)
    """


@_public
class PBPClassifier(_filters.PBPClassification):
    """Classification by probabilistic backpropagation.

    Every weight has a mean and a variance, which each row updates. There is no learning
    rate, and a sparse row costs in proportion to its non-zeros.

    See Also
    --------
    EBPClassifier : The same filter with variances held at 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksva import PBPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = PBPClassifier(random_state=0).partial_fit(X, y, classes=[0, 1, 2])
    >>> model.predict_std(X[:5]).shape
    (5, 3)
    """


@_public
class EBPRegressor(_filters.EBPRegression):
    """Regression by expectation backpropagation.

    This is PBP with every weight's variance held at 1, so its epistemic uncertainty does
    not fall as data comes in. See Soudry, Hubara and Meir (2014).

    See Also
    --------
    PBPRegressor : Learns the variances too, and is usually more accurate.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import EBPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> EBPRegressor(random_state=0).fit(X, y).predict(X[:3]).shape
    (3,)
    """


@_public
class EBPClassifier(_filters.EBPClassification):
    """Classification by expectation backpropagation.

    This is PBP with every weight's variance held at 1. ``activation="sign"`` gives the
    networks of Soudry, Hubara and Meir (2014).

    See Also
    --------
    PBPClassifier : Learns the variances too.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sksva import EBPClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = EBPClassifier(activation="sign", max_iter=3, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """


@_public
class LangevinMLPRegressor(_samplers.LangevinMLPRegression):
    """A Bayesian multi-layer perceptron for regression, sampled by Langevin dynamics.

    Chains start from optimiser runs, tune themselves, and then step on small batches,
    so a step's cost does not depend on the number of rows.

    See Also
    --------
    HamiltonianMLPRegressor : Exact, but every step uses all rows.
    PBPRegressor : Faster, with a somewhat worse predictive distribution.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import LangevinMLPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = LangevinMLPRegressor(max_iter=2000, random_state=0).fit(X[:400], y[:400])
    >>> epistemic = model.predict_std(X[400:], kind="epistemic")
    >>> bool((epistemic < model.predict_std(X[400:])).all())
    True
    """


@_public
class LangevinMLPClassifier(_samplers.LangevinMLPClassification):
    """A Bayesian multi-layer perceptron for classification, sampled by Langevin dynamics.

    Chains start from optimiser runs, tune themselves, and then step on small batches,
    so a step's cost does not depend on the number of rows.

    See Also
    --------
    HamiltonianMLPClassifier : Exact, but every step uses all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksva import LangevinMLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LangevinMLPClassifier(random_state=0).fit(X, y)
    >>> model.predict_entropy(X, kind="epistemic").shape
    (150,)
    """


@_public
class HamiltonianMLPRegressor(_samplers.HamiltonianMLPRegression):
    """A Bayesian multi-layer perceptron for regression, by Hamiltonian Monte Carlo.

    A Metropolis step corrects each leapfrog trajectory, so the sampler has no bias.
    Every step uses all rows, so it suits small data.

    See Also
    --------
    LangevinMLPRegressor : Uses small batches, and is much faster.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import HamiltonianMLPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = HamiltonianMLPRegressor(hidden_layer_sizes=(), random_state=0).fit(X, y)
    >>> bool(model.diagnostics_["r_hat"].max() < 1.1)
    True
    """


@_public
class HamiltonianMLPClassifier(_samplers.HamiltonianMLPClassification):
    """A Bayesian multi-layer perceptron for classification, by Hamiltonian Monte Carlo.

    A Metropolis step corrects each leapfrog trajectory, so the sampler has no bias.
    Every step uses all rows, so it suits small data.

    See Also
    --------
    LangevinMLPClassifier : Uses small batches, and is much faster.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksva import HamiltonianMLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = HamiltonianMLPClassifier(max_iter=50, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.95
    True
    """


@_public
class GrowingMLPRegressor(_growing.GrowingMLPRegression):
    """A multi-layer perceptron that finds its own widths, for regression.

    It minimises the negative log-likelihood plus ``gamma`` for each hidden unit, the
    small-variance limit of a network whose widths are random (Sankarapandian, 2018).
    The error bars come from a Laplace approximation, calibrated on held-out rows.

    See Also
    --------
    BackpropMLPRegressor : The same network with widths that you give.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sksva import GrowingMLPRegressor
    >>> X, y = make_friedman1(500, noise=0.5, random_state=0)
    >>> model = GrowingMLPRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.9
    True
    >>> mean, std = model.predict(X[400:], return_std=True)
    """


@_public
class GrowingMLPClassifier(_growing.GrowingMLPClassification):
    """A multi-layer perceptron that finds its own widths, for classification.

    It minimises the negative log-likelihood plus ``gamma`` for each hidden unit
    (Sankarapandian, 2018). Probabilities are averaged over a Laplace approximation of
    the last layer, and calibrated on held-out rows.

    See Also
    --------
    BackpropMLPClassifier : The same network with widths that you give.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sksva import GrowingMLPClassifier
    >>> X, y = make_moons(300, noise=0.1, random_state=0)
    >>> GrowingMLPClassifier(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """


@_public
class GrowingCNNClassifier(_growing.GrowingCNNClassification):
    """A convolutional network that finds its own numbers of filters.

    Each hidden layer is a padded 3x3 convolution with stride 1, then 2x2 max pooling.
    A softmax layer follows. X is shaped (n_samples, channels, height, width), or is flat
    rows with ``image_shape``. Scaling is per channel. By default the depth suits
    the images' size, and training moves them by a few pixels at random.

    See Also
    --------
    GrowingMLPClassifier : The same growth, with dense layers.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sksva import GrowingCNNClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = GrowingCNNClassifier(image_shape=(1, 8, 8), max_iter=12, random_state=0)
    >>> model.fit(X, y).score(X, y) > 0.9
    True
    """


@_public
class BackpropMLPRegressor(_fixed.BackpropMLPRegression):
    """A multi-layer perceptron of given widths, for regression with error bars.

    The error bars come from a Laplace approximation, calibrated on held-out rows.

    See Also
    --------
    GrowingMLPRegressor : Finds its own widths.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import BackpropMLPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BackpropMLPRegressor(group_lasso=0.03, random_state=0).fit(X, y)
    >>> model.hidden_layer_sizes_[0] < 100
    True
    """


@_public
class BackpropMLPClassifier(_fixed.BackpropMLPClassification):
    """A multi-layer perceptron of given widths, for classification with error bars.

    Probabilities are averaged over a Laplace approximation of the last layer, and
    calibrated on held-out rows.

    See Also
    --------
    GrowingMLPClassifier : Finds its own widths.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksva import BackpropMLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BackpropMLPClassifier(hidden_layer_sizes=(10,), random_state=0)
    >>> model.fit(X, y).predict(X[:2])
    array([0, 0])
    """
