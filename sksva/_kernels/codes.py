"""The integer codes by which kernels know likelihoods and activations."""

GAUSSIAN = 0
HETEROSCEDASTIC = 1
STUDENT_T = 2
POISSON = 3
NEGATIVE_BINOMIAL = 4
LOGISTIC = 5
PROBIT = 6
SOFTMAX = 7
SOFTMAX_LOG_BOUND = 8

RELU = 0
SILU = 1
TANH = 2
