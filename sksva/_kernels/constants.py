"""Numbers that the kernels share with their PyTorch twins."""

import math

import numpy as np

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

# Degrees of freedom of the Student-t likelihood, and its log normalising constant.
T_DOF = 4.0
T_LOG_CONSTANT = (
    math.lgamma((T_DOF + 1) / 2) - math.lgamma(T_DOF / 2) - math.log(T_DOF * math.pi) / 2
)

# Logarithms of rates and of noise levels are clipped here before exponentiation.
MAX_LOG = 30.0

# Gauss-Hermite rule for a standard normal.
HERMITE_NODES, HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
HERMITE_WEIGHTS = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()

# Student-t is a Gaussian whose precision has a Gamma(dof / 2, dof / 2) factor. This is
# the trapezoid rule over that factor's logarithm.
T_PRECISIONS = np.exp(np.arange(-14.0, 2.5))
T_WEIGHTS = (T_PRECISIONS * np.exp(-T_PRECISIONS)) ** (T_DOF / 2)
T_WEIGHTS = T_WEIGHTS / T_WEIGHTS.sum()

# Newton steps towards the mode of a count's tilted distribution.
NEWTON_STEPS = 6

# One row leaves at least this share of a log noise level's variance. An outlier puts
# all its quadrature weight on the last node, which would otherwise leave none.
MIN_VARIANCE_SHARE = 0.5

# Adam's decay rates, and the gradient norm at which SGD's steps are clipped.
FIRST_DECAY = 0.9
SECOND_DECAY = 0.999
ADAM_EPSILON = 1e-8
MAX_GRADIENT_NORM = 5.0
