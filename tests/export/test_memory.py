"""What one call of an export holds for each row."""

import subprocess
import sys

import pytest
import torch
from sklearn.datasets import make_friedman1
from support import HEADLINE

SCRIPT = """
import sys, numpy
def peak():
    return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
if sys.argv[1].endswith("onnx"):
    import onnxruntime
    session = onnxruntime.InferenceSession(sys.argv[1])
    run = lambda X: session.run(None, {"X": X})
else:
    import torch
    module = torch.load(sys.argv[1], weights_only=False)
    run = lambda X: module(torch.tensor(X))
X = numpy.random.default_rng(0).random((30_000, 8))
run(X[:2])
before = peak()
run(X)
print((peak() - before) / len(X))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("kind", HEADLINE)
def test_a_default_model_takes_under_15_kb_a_row(kind, tmp_path):
    model = kind(random_state=0).fit(*make_friedman1(1000, 8, noise=1, random_state=0))
    model.to_onnx(tmp_path / "model.onnx")
    torch.save(model.to_torch(return_std=True), tmp_path / "model.pt")
    for name, most in (("model.onnx", 3), ("model.pt", 15)):
        assert (
            float(subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / name])) < most
        )
