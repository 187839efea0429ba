"""All Numba code: the CPU loops in which PyTorch's cost per call would dominate.

Kernels take plain arrays and integer codes, because other arguments defeat Numba's
disk cache. Each has a PyTorch twin that the tests compare it with.
"""
