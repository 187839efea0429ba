"""PyTorch modules that can be saved and loaded without this package."""

from typing import Any

import numpy as np
import torch
from torch import fx, nn

from .devices import CPU


class WithArrays(nn.Module):
    """A module whose buffers are copies of some arrays."""

    def __init__(self, **arrays: np.ndarray) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, device=CPU))

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)


def traced(module: nn.Module) -> nn.Module:
    """Return a module's graph, which names no class of this package."""
    tracer = fx.Tracer()
    tracer.proxy_buffer_attributes = True
    graph = tracer.trace(module)
    buffers: dict[str, Any] = dict(module.named_buffers())
    graph.eliminate_dead_code()
    return fx.GraphModule(buffers, graph, type(module).__name__.strip("_"))
