"""Replays a step as a CUDA graph: one launch in place of one for each of its operations."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from threading import Lock

import torch
from torch import Tensor

from .stopping import check_stop

Step = Callable[..., Tensor]

# With each shape of arguments. They load the kernels, and a shorter run would not repay a capture.
PLAIN_CALLS = 4
_capturing = Lock()  # a capture waits for the whole device, which would break another thread's
_side_stream = cache(torch.cuda.Stream)


def _captured(step: Step, examples: tuple[Tensor, ...], generator: torch.Generator | None) -> Step:
    """Record a step's kernels, without running them, on slots that later arguments are put in."""
    graph, slots = torch.cuda.CUDAGraph(), [example.clone() for example in examples]
    if generator is not None:
        graph.register_generator_state(generator)
    device = slots[0].device
    with (
        _capturing,
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=_side_stream(device), capture_error_mode="thread_local"),
    ):
        result = step(*slots)

    def replay(*arguments: Tensor) -> Tensor:
        check_stop()
        for slot, argument in zip(slots, arguments, strict=True):
            slot.copy_(argument)
        graph.replay()
        return result.clone()

    return replay


def replayed(step: Step, device: torch.device, generator: torch.Generator | None = None) -> Step:
    """Return a function that does what a step does, faster on a GPU.

    All that varies between calls must be in the step's arguments, in tensors that it changes in
    place, or in its ``generator``. It must not wait for a value.
    """
    if device.type != "cuda":
        return step
    n_calls: Counter[tuple[torch.Size, ...]] = Counter()
    graphs: dict[tuple[torch.Size, ...], Step] = {}

    def call(*arguments: Tensor) -> Tensor:
        shapes = tuple(argument.shape for argument in arguments)
        if n_calls[shapes] == PLAIN_CALLS:
            graphs[shapes] = _captured(step, arguments, generator)
        n_calls[shapes] += 1
        return graphs.get(shapes, step)(*arguments)

    return call
