"""Models that run without this package: a recorded PyTorch module, and that in ONNX."""
