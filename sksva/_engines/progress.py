"""What ``verbose`` shows: the stages of a fit, and a progress bar with the loss."""

import sys
from typing import Any


class _Silent:
    def __enter__(self) -> "_Silent":
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def update(self, count: int = 1) -> None:
        return None

    def set_postfix(self, **values: Any) -> None:
        return None


def announce(verbose: int, stage: str) -> None:
    """Name the stage that a fit has reached, where the bar is drawn."""
    if verbose:
        print(f"sksva: {stage}", file=sys.stderr, flush=True)


def progress(verbose: int, total: int, label: str, unit: str) -> Any:
    """Return a tqdm bar for a terminal or notebook, or a silent stand-in."""
    if not verbose:
        return _Silent()
    # Imported late: in a notebook without widgets, the import itself warns.
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=label, unit=unit)
