"""A fitted model as a PyTorch module: a recording of the NumPy code that predicts in Python."""

from typing import Any

import numpy as np
import torch
from torch import nn

from .._engines.devices import CPU
from .._engines.symbols import Recording, Symbol
from .._model.fitted import Fitted
from .._predictive.posterior import Outputs
from .._predictive.units import InUnits

ROOM = 640


def _answers(fitted: Fitted, X: Any, outputs: Outputs, return_std: bool) -> list[Any]:
    """Return the mean, and perhaps the std, each shaped (rows, targets or classes)."""
    dist, targets = fitted.scaled_distribution(X, outputs, None), fitted.targets
    if fitted.likelihood.classifies:
        return [dist.mean(), dist.std("epistemic")] if return_std else [dist.mean()]
    whole = InUnits(dist, targets)
    return [whole._mean(), whole._std("total")] if return_std else [whole._mean()]


def _mixture(fitted: Fitted, versions: list[Any]) -> Outputs:
    """Return the pooled outputs of versions of some rows, which pass the network together."""
    stacked = np.stack(versions, 1).reshape(-1, versions[0].shape[1])
    mean, variance, noise = fitted.outputs(stacked, CPU, True)

    def part(values: Any, number: int) -> Any:
        return values.reshape(len(values), -1, len(versions), values.shape[-1])[:, :, number]

    return Outputs.mixed(
        [
            Outputs(part(mean, n), None if variance is None else part(variance, n), noise)
            for n in range(len(versions))
        ]
    )


def _with_unknown_cells(fitted: Fitted, X: Any, answers: list[Any]) -> list[Any]:
    """Answer anew the rows that have unknown cells, as ``Fitted.distributions`` does."""
    is_odd = (fitted.encoder.to_replace(X).sum(axis=1) > 0).proxy
    # The first row goes along in any case, so that no tensor is empty.
    chosen = torch.cat([X.proxy[:1], X.proxy.index_select(0, is_odd.nonzero()[:, 0])])
    rows: Any = Symbol(chosen, X.example, X.recording)
    versions = fitted.encoder.versions(rows, fitted.encoder.to_replace(rows))
    mixed, places = (
        _answers(fitted, rows, _mixture(fitted, versions), len(answers) > 1),
        is_odd.long().cumsum(0),
    )
    return [
        Symbol(
            torch.where(is_odd[:, None], odd.proxy.index_select(0, places), usual.proxy),
            usual.example,
            X.recording,
        )
        for usual, odd in zip(answers, mixed, strict=True)
    ]


def unknown_module(fitted: Fitted, n_columns: int) -> nn.Module:
    """Return a module that counts each row's unknown cells."""
    recording = Recording()
    return recording.module(fitted.encoder.to_replace(recording.rows(n_columns)).sum(axis=1))


def serving_module(
    fitted: Fitted, n_columns: int, return_std: bool, mixes: bool = True, room: float = ROOM
) -> nn.Module:
    """Return the module that takes the matrix of the user's columns.

    Unless it ``mixes``, it is right only for rows without unknown cells. A module takes all rows at
    once, so it goes through draws, members and cuts in turns, of ``room`` numbers for each row.
    """
    recording = Recording(room)
    X = recording.rows(n_columns)
    answers = _answers(fitted, X, fitted.outputs(X, CPU, True), return_std)
    if mixes and fitted.encoder.stand_ins is not None:
        answers = _with_unknown_cells(fitted, X, answers)
    is_flat = not fitted.likelihood.classifies and fitted.likelihood.n_targets == 1
    return recording.module(*(answer[:, 0] if is_flat else answer for answer in answers))
