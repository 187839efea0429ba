"""The compiled CPU loops, in which PyTorch's cost per call would dominate.

Kernels take plain arrays and integers, because a function as an argument defeats Numba's
disk cache. Each has a PyTorch twin that the tests compare it with.
"""
