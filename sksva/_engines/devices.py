"""Choosing a device, moving arrays to it, and refusing jobs that it cannot hold."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

CPU = torch.device("cpu")
# Where Linux gives a container its memory limit, with control groups of version 2 or 1.
LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
OWN_GROUPS = "/proc/self/cgroup"  # has a line "number:controllers:path" for each hierarchy


def choose_device(device: Any, *, fall_back: bool = False) -> torch.device:
    """Return the device that a parameter names. "auto" is the CPU, but see ``choose_engine``.

    With ``fall_back``, an absent device gives the CPU in place of an error.
    """
    try:
        chosen = CPU if isinstance(device, str) and device == "auto" else torch.device(device)
        if chosen.type == "cpu":
            return CPU
        # Likelihoods and predictions need float64, which some accelerators lack.
        torch.zeros(1, dtype=torch.float64, device=chosen).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        if fall_back:
            return CPU
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"device={device!r} is not available: {cause}. Use device='auto' or device='cpu'."
        ) from None
    return chosen


def free_gpu_memory() -> int:
    """Return the bytes that the present CUDA device can give, or 0 if there is none that works."""
    if (device := choose_device("cuda", fall_back=True)) == CPU:
        return 0
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(torch.cuda.current_device())[0] + cached


@contextmanager
def usual_arithmetic() -> Iterator[None]:
    """Set aside the caller's floating-point modes, autocast and default device, in this thread."""
    with ExitStack() as stack:
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device() != CPU:  # a default of any kind slows every call
            stack.enter_context(CPU)
        yield


def tensor(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return an array on a device. On the CPU a writable array is shared."""
    if device.type == "cpu" and array.flags.writeable:
        return torch.from_numpy(array)
    return torch.tensor(array, device=device)


def generator(rng: np.random.Generator, device: torch.device) -> torch.Generator:
    """Return a private PyTorch generator seeded from a NumPy one."""
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def _limit_files() -> Iterator[Path]:
    """Yield the limit's file for this process's control group, and for each group around it."""
    groups = {Path()}
    with suppress(OSError):
        for line in Path(OWN_GROUPS).read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                relative = Path(path.lstrip("/"))
                groups |= {relative, *relative.parents}
    for root in map(Path, LIMIT_FILES):
        yield from (root.parent / group / root.name for group in groups)


def _host_memory() -> float:
    """Return the machine's memory, or the limit of the container or the process if that is less."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(file.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(n_floats: float, device: torch.device, what: str, remedy: str) -> None:
    """Raise MemoryError if so many float32 numbers exceed the device's memory."""
    available = _host_memory()
    if device.type == "cuda":
        available = min(available, torch.cuda.get_device_properties(device).total_memory)
    if 4 * n_floats > available:
        raise MemoryError(
            f"{what} needs {4 * n_floats / 1e9:,.1f} GB of memory, and {device} has "
            f"{available / 1e9:,.1f} GB. {remedy}"
        )
