"""The integer codes by which kernels know activations."""

RELU = 0
SILU = 1
TANH = 2
