"""Numbers that the kernels share with their PyTorch twins."""

import math

import numpy as np

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

# Logarithms of rates and of noise levels are clipped here before exponentiation.
MAX_LOG = 30.0

# Gauss-Hermite rule for a standard normal.
HERMITE_NODES, HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
HERMITE_WEIGHTS = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()

# Adam's decay rates, and the gradient norm at which SGD's steps are clipped.
FIRST_DECAY = 0.9
SECOND_DECAY = 0.999
ADAM_EPSILON = 1e-8
MAX_GRADIENT_NORM = 5.0
