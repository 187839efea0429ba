"""Where the arithmetic runs: the device, the compiled loops or PyTorch, and the threads."""
