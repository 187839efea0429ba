"""A pretend accelerator, whose tensors have real values on the CPU but report another device.

Like CUDA, it refuses ``numpy``, the host's generators, and operations that mix devices. It counts
copies in both directions. It shows nothing of a GPU's kernels, memory or speed.
"""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, CPU, aten = torch.device("meta"), torch.device("cpu"), torch.ops.aten
CROSSING = (aten._to_copy.default, aten.copy_.default)
# These make the host wait for a value, or for a shape that depends on values.
WAITING = (aten._local_scalar_dense.default, aten.nonzero.default)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        tensor.on_host = values
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise RuntimeError("A tensor has outlived the pretend device.")


class Operations(TorchDispatchMode):
    """Runs every operation on the values, after the checks that a real device would make."""

    def __init__(self, counts, generators):
        super().__init__()
        self.counts, self.generators = counts, generators

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        placed = [tensor for tensor in tensors if isinstance(tensor, OnDevice)]
        assert len(placed) == sum(tensor.is_meta for tensor in tensors), "values were dropped"
        if not placed and kwargs.get("device") != DEVICE:
            return function(*args, **kwargs)
        if function not in CROSSING and any(t.ndim and t.device == CPU for t in tensors):
            raise RuntimeError(f"{function} mixes devices.")
        if (source := kwargs.get("generator")) is not None and source._cdata not in self.generators:
            raise RuntimeError(f"{function} got a generator of another device.")
        stays = kwargs.get("device") in (None, DEVICE)
        self.counts["operations"] += 1
        self.counts["waits"] += function in WAITING or not stays
        self.counts["uploads"] += function in CROSSING and stays and len(placed) < len(tensors)
        kwargs |= {"device": CPU} if "device" in kwargs else {}
        args, kwargs = tree_map_only(OnDevice, lambda tensor: tensor.on_host, (args, kwargs))
        result = function(*args, **kwargs)
        same = {id(getattr(tensor, "on_host", tensor)): tensor for tensor in tensors}
        same = same if function._schema.is_mutable else {}

        def back(values):
            return same[id(values)] if id(values) in same else OnDevice(values)

        return tree_map_only(torch.Tensor, back, result) if stays else result


class Uploads(TorchFunctionMode):
    """Keeps the values of new tensors, which PyTorch would drop before any operation is seen."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            is_tensor = isinstance(args[0], torch.Tensor)
            return (args[0] if is_tensor else function(*args, **kwargs | {"device": CPU})).to(
                DEVICE
            )
        if function is torch.Tensor.__setitem__ and isinstance(args[2], int | float):
            args = (*args[:2], torch.tensor(args[2], dtype=args[0].dtype))
        if function is torch.Tensor.__getitem__ and isinstance(args[1], tuple):
            keys = (torch.tensor(k).to(args[0].device) if type(k) is list else k for k in args[1])
            args = (args[0], tuple(keys))
        return function(*args, **kwargs)


@contextmanager
def pretend_device():
    """Make ``DEVICE`` work, and yield the counts of operations, waits and uploads."""
    counts, generators = Counter(), {}

    class Generator(torch.Generator):
        def __new__(cls, device=CPU):
            source = super().__new__(cls)
            if device == DEVICE:
                generators[source._cdata] = source
            return source

    with (
        mock.patch.object(torch, "Generator", Generator),
        Uploads(),
        Operations(counts, generators),
    ):
        yield counts
