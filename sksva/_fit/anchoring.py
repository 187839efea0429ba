"""Pins a model's drawn functions on its training rows. ``_predictive.joint`` has the method."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._columns.indicators import Indicators
from .._columns.numbers import Numbers
from .._data.rows import chunks, spaced
from .._model.fitted import Fitted
from .._model.functions import (
    anchor_features,
    distribution_of,
    fixed_functions,
    output_directions,
    plain_functions,
)
from .._predictive.joint import Anchor, Design, centre_of
from .._predictive.posterior import N_FUNCTIONS
from .._terms.base import Role
from .rows import Checked

MAX_ROWS, MAX_WORK = 1000, 4e9
# The epistemic variance is at least so many times that of least squares, up to a share of noise.
LEAST_SQUARES_FACTOR, MAX_NOISE_SHARE = 1.3, 0.25
# Products are tried among so many inputs, on so many rows. A hint is a squared z-score.
MAX_PAIRED, MAX_HINT_ROWS, LEAST_HINT = 100, 5000, 4.0
MAX_FOUND, MAX_HINTED = 40, 8


def _residuals(fitted: Fitted, rows: Checked) -> np.ndarray:
    """Return the errors of the predicted means, shaped (rows, targets), in units of their size."""
    parts = fitted.distributions(rows.X, "cpu", False, rows.offset)
    if fitted.likelihood.classifies:
        chances = np.vstack([dist.mean() for dist in parts])
        is_softmax, n_classes = fitted.likelihood.is_softmax, chances.shape[1]
        observed = rows.y == np.arange(n_classes) if is_softmax else rows.y
        errors = observed - chances[:, -observed.shape[1] :]
    else:
        errors = (rows.y - np.vstack([dist._mean() for dist in parts])) / fitted.targets.scale
    return errors / (np.sqrt(np.average(errors**2, axis=0, weights=rows.weight)) + 1e-300)


def _pairs(fitted: Fitted, design: Design, X: Any, errors: np.ndarray) -> np.ndarray:
    """Return the products of a flag and an input that are pinned too, shaped (2, pairs).

    They are those that the terms have, and those that the errors hint at most. Otherwise a
    subgroup's effect would be given the narrow interval of the average effect.
    """
    x = anchor_features(fitted, X, design)[:, 1 : 1 + MAX_PAIRED]
    is_flag = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    first, second = np.nonzero(np.triu(is_flag[:, None] | is_flag, 1))
    columns = fitted.encoder.groups[design.positions]
    found = {frozenset(pair) for term in fitted.terms for pair in term.pairs}
    is_found = np.array(
        [{columns[a], columns[b]} in found for a, b in zip(first, second, strict=True)], bool
    )
    hints = np.zeros(len(first))
    for target in errors.T if len(first) else ():
        weighted = x.T * target
        squares = (weighted @ x) ** 2 / (weighted**2 @ x**2 + 1e-300)
        hints = np.maximum(hints, squares[first, second] * (columns[first] != columns[second]))
    # The two indicators of a column of two levels give the same product, and so the same hint.
    distinct = np.unique(hints.astype(np.float32).round(3), return_index=True)[1][::-1]
    hinted = distinct[hints[distinct] > LEAST_HINT][:MAX_HINTED]
    chosen = np.union1d(np.flatnonzero(is_found)[:MAX_FOUND], hinted)
    return np.stack([first[chosen], second[chosen]])


def _design(fitted: Fitted, sample: Checked, rows: Checked) -> tuple[Design | None, np.ndarray]:
    """Return the features whose effects are pinned: a table's plain inputs, and some products.

    Return also each one's mean product with all rows' residuals, shaped (features, targets).
    """
    if not fitted.has_direct_layer:
        return None, np.zeros((1, 1))
    inputs = (encoder := fitted.encoder).unmuted(fitted.as_read(sample.X))
    keyed = [position for term in fitted.terms for position in term.grouping_columns]
    is_plain = encoder.of_kind(Numbers, Indicators) & ~np.isin(encoder.groups, keyed)
    positions = np.flatnonzero(is_plain & (np.ptp(inputs, axis=0) > 0))
    positions = positions[np.argsort(-encoder.input_relevance[positions], kind="stable")]
    inputs = inputs[:, positions]
    mean = sample.weight @ inputs / sample.weight.sum()
    design = Design(positions, inputs.min(axis=0), inputs.max(axis=0), mean)
    errors = np.zeros((len(rows.y), 1)) if rows.upper is not None else _residuals(fitted, rows)
    some = spaced(len(errors), MAX_HINT_ROWS)
    design = replace(design, pairs=_pairs(fitted, design, rows.X[some], errors[some]))
    weighted = errors * (rows.weight / rows.weight.sum())[:, None]
    parts = chunks(rows.X, encoder.width)
    products = [anchor_features(fitted, rows.X[part], design).T @ weighted[part] for part in parts]
    return design, np.sum(products, axis=0)


def _anchored(fitted: Fitted, sample: Checked, rows: Checked) -> Fitted:
    """Return a model whose drawn functions are pinned on a sample of its training rows."""
    X, weight, offset = sample.X, sample.weight, sample.offset
    (design, scores), outputs = _design(fitted, sample, rows), fixed_functions(fitted, X)
    features, dist = anchor_features(fitted, X, design), distribution_of(fitted, X, offset)
    scale = 1.0 if fitted.likelihood.classifies else np.abs(fitted.targets.scale)
    if fitted.terms_of(Role.CONSTRAINED):
        found = plain_functions(fitted, X, outputs, offset).mean.var(axis=-1).mean() + 1e-300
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
        scores,
        design,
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
    return replace(fitted, anchor=replace(anchor, center=center))


def with_anchor(fitted: Fitted, rows: Checked) -> Fitted:
    """Pin the drawn functions on the training rows, if that is affordable."""
    work = fitted.posterior.work + N_FUNCTIONS * fitted.likelihood.n_outputs**2
    if not fitted.posterior.has_spread or work * min(len(rows.y), MAX_ROWS) > MAX_WORK:
        return fitted
    unbounded = replace(fitted, targets=replace(fitted.targets, bounds=None))
    return replace(_anchored(unbounded, rows.at_most(MAX_ROWS), rows), targets=fitted.targets)
