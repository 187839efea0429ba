"""Pins a model's drawn functions on its training rows. ``_predictive.joint`` has the method."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._columns.indicators import Indicators
from .._columns.numbers import Numbers
from .._data.rows import chunks
from .._model.fitted import Fitted
from .._model.functions import (
    anchor_features,
    distribution_of,
    fixed_functions,
    output_directions,
    plain_functions,
)
from .._predictive.joint import Anchor, Design, centre_of
from .._predictive.pieces import join
from .._predictive.posterior import N_FUNCTIONS
from .._terms.base import Role
from .rows import Checked

MAX_ROWS, MAX_WORK = 1000, 4e9
# The epistemic variance is at least so many times that of least squares, up to a share of noise.
LEAST_SQUARES_FACTOR, MAX_NOISE_SHARE = 1.3, 0.25


def _design(fitted: Fitted, X: Any, weight: np.ndarray) -> Design | None:
    """Return the inputs whose average effects are pinned: the plain ones of a table."""
    if not fitted.has_direct_layer:
        return None
    inputs = (encoder := fitted.encoder).unmuted(fitted.as_read(X))
    keyed = [position for term in fitted.terms for position in term.grouping_columns]
    is_plain = encoder.of_kind(Numbers, Indicators) & ~np.isin(encoder.groups, keyed)
    positions = np.flatnonzero(is_plain & (np.ptp(inputs, axis=0) > 0))
    positions = positions[np.argsort(-encoder.input_relevance[positions], kind="stable")]
    inputs = inputs[:, positions]
    return Design(positions, inputs.min(axis=0), inputs.max(axis=0), weight @ inputs / weight.sum())


def _scores(fitted: Fitted, design: Design | None, rows: Checked) -> np.ndarray:
    """Return each feature's mean product with the standardised residuals of all training rows."""
    if design is None or rows.upper is not None:
        return np.zeros((1 + len(design.positions if design else ()), 1))
    products = squares = 0.0
    for part in chunks(rows.X, fitted.encoder.width):
        some = rows.take(np.arange(part.start, part.stop))
        dist = join(list(fitted.distributions(some.X, "cpu", False, some.offset)))
        if fitted.likelihood.is_softmax:
            errors = (some.y == np.arange(fitted.likelihood.n_targets)) - dist.mean()
        elif fitted.likelihood.classifies:
            errors = some.y - dist.mean()[:, -some.y.shape[1] :]
        else:
            errors = (some.y - dist._mean()) / fitted.targets.scale
        products += (anchor_features(fitted, some.X, design).T * some.weight) @ errors
        squares += some.weight @ errors**2
    return products / (np.sqrt(squares * rows.weight.sum()) + 1e-300)


def _anchored(fitted: Fitted, sample: Checked, rows: Checked) -> Fitted:
    """Return a model whose drawn functions are pinned on a sample of its training rows."""
    X, weight, offset = sample.X, sample.weight, sample.offset
    design, outputs = _design(fitted, X, weight), fixed_functions(fitted, X)
    features, dist = anchor_features(fitted, X, design), distribution_of(fitted, X, offset)
    scale = 1.0 if fitted.likelihood.classifies else np.abs(fitted.targets.scale)
    if fitted.terms_of(Role.CONSTRAINED):
        found = plain_functions(fitted, outputs, offset).mean.var(axis=-1).mean() + 1e-300
        stretch = np.sqrt((dist.std("epistemic") ** 2).mean() / found).clip(0.1, 10)
        fitted = replace(
            fitted, terms=tuple(term.stretched(float(stretch)) for term in fitted.terms)
        )
    # Epistemic variance is greater on new rows, and noise is not. But only it scales with exposure.
    kind = "epistemic" if fitted.likelihood.takes_exposure else "aleatoric"
    anchor = Anchor.of(
        features,
        dist._std("aleatoric") / scale,
        dist._std(kind) / scale,
        weight,
        kind,
        _scores(fitted, design, rows),
    )
    if design and kind == "aleatoric":
        least = (
            LEAST_SQUARES_FACTOR
            * (weight @ (features @ anchor.errors) ** 2).sum()
            / weight.sum() ** 2
        )
        fitted = replace(
            fitted,
            calibration=replace(fitted.calibration, least=float(min(least, MAX_NOISE_SHARE))),
        )
        dist = distribution_of(fitted, X, offset)
    left = dist._std("epistemic") / scale * np.sqrt(1 - anchor.share(features, dist)[1] ** 2)
    center = centre_of(output_directions(fitted, outputs), features, weight[:, None] * left)
    return replace(fitted, anchor=replace(anchor, center=center, design=design))


def with_anchor(fitted: Fitted, rows: Checked) -> Fitted:
    """Pin the drawn functions on the training rows, if that is affordable."""
    work = fitted.posterior.work + N_FUNCTIONS * fitted.likelihood.n_outputs**2
    if not fitted.posterior.has_spread or work * min(len(rows.y), MAX_ROWS) > MAX_WORK:
        return fitted
    unbounded = replace(fitted, targets=replace(fitted.targets, bounds=None))
    return replace(_anchored(unbounded, rows.at_most(MAX_ROWS), rows), targets=fitted.targets)
