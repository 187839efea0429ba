"""Whole functions from a fitted model, where ``Fitted`` gives only each row's distribution."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ._columns.indicators import Indicators
from ._columns.numbers import Numbers
from ._data.batches import to_inputs
from ._data.rows import chunks
from ._engines.devices import CPU
from ._fitted import Fitted
from ._predictive.joint import Anchor, Design, centre_of, directions, loadings
from ._predictive.pieces import join
from ._predictive.posterior import N_FUNCTIONS, Outputs, fixed_draws
from ._predictive.units import InUnits

MATCHING_STEPS = 8
# The epistemic variance is at least so many times that of least squares, up to a share of noise.
ROOM, MOST = 1.3, 0.25


class Drawn(NamedTuple):
    """Some functions' values, and the size of the noise about them, with a last axis of draws."""

    mean: np.ndarray
    noise: np.ndarray


def _stretched(outputs: Outputs, factor: Any) -> Outputs:
    centre = outputs.mean.mean(axis=0)
    return outputs._replace(mean=centre + factor * (outputs.mean - centre))


def fixed_functions(fitted: Fitted, X: Any) -> Outputs:
    """Return the posterior's own functions. Each takes one stand-in for any unknown cell."""
    encoder, versions = fitted.encoder, [X := fitted.as_read(X)]
    if (unknown := encoder.unknown(X)) is not None and encoder.stand_ins is not None:
        versions = encoder.versions(X, unknown)
    for number, version in enumerate(versions):
        inputs, excess = encoder.tamed(encoder.transform(version))
        outputs = fitted.posterior.functions(to_inputs(inputs, CPU))
        if fitted.layer:
            outputs = fitted.layer.functions(outputs, version, inputs, encoder.is_past(version))
        for forecast in fitted.forecasts:
            outputs = forecast.narrowed(version, outputs).plus(
                forecast.draws(version, fitted.centre(outputs), len(outputs.mean))
            )
        if excess is not None:
            (mean, variance), slopes = (
                fitted.beyond(excess),
                fixed_draws(len(outputs.mean), 1, 1, seed=1),
            )
            outputs.mean[..., : fitted.likelihood.n_targets] += mean + slopes * np.sqrt(variance)
        if fitted.monotone:
            outputs = _stretched(outputs, fitted.monotone.stretch)
            outputs = outputs.plus(fitted.monotone.dealt(version, inputs, len(outputs.mean)))
        if not number:
            mixed = outputs
        mixed.mean[number :: len(versions)] = outputs.mean[number :: len(versions)]
    return mixed


def _directions(fitted: Fitted, outputs: Outputs) -> np.ndarray:
    """Return the directions of the predicting outputs, or of the means if more outputs set them."""
    likelihood, mean = fitted.likelihood, outputs.mean
    if likelihood.is_softmax:
        return directions(mean - mean.mean(axis=-1, keepdims=True))
    if likelihood.outputs_per_target == 1 + len(likelihood.noise_blocks):
        return directions(mean[..., : likelihood.n_targets])
    return directions(likelihood.predictive(*outputs)._means)


def _features(fitted: Fitted, X: Any, design: Design | None) -> np.ndarray:
    if design is None:
        return np.ones((X.shape[0], 1))
    if (unknown := fitted.encoder.unknown(X := fitted.as_read(X))) is not None:
        X = fitted.encoder.versions(X, unknown)[0]
    return design(fitted.encoder.unmuted(X))


def _loadings(fitted: Fitted, X: Any, outputs: Outputs, dist: Any) -> np.ndarray:
    features = _features(fitted, X, fitted.anchor.design if fitted.anchor else None)
    return loadings(_directions(fitted, outputs), fitted.anchor, features, dist)


def _design(fitted: Fitted, X: Any, weight: np.ndarray) -> Design | None:
    """Return the inputs whose average effects are pinned: the plain ones of a table."""
    if fitted.layer is None:
        return None
    inputs = (encoder := fitted.encoder).unmuted(fitted.as_read(X))
    keyed = [own.key.positions[0] for own in fitted.layer.levels if len(own.key.positions) == 1]
    is_plain = encoder.of_kind(Numbers, Indicators) & ~np.isin(encoder.groups, keyed)
    positions = np.flatnonzero(is_plain & (np.ptp(inputs, axis=0) > 0))
    positions = positions[np.argsort(-encoder.input_relevance[positions], kind="stable")]
    inputs = inputs[:, positions]
    return Design(positions, inputs.min(axis=0), inputs.max(axis=0), weight @ inputs / weight.sum())


def _whole(fitted: Fitted, X: Any, offset: np.ndarray | None) -> Any:
    return join(list(fitted.distributions(X, "cpu", True, offset)))


def anchored(fitted: Fitted, X: Any, weight: np.ndarray, offset: np.ndarray | None) -> Fitted:
    """Return a model whose drawn functions are pinned on some training rows."""
    design, outputs = _design(fitted, X, weight), fixed_functions(fitted, X)
    features, dist = _features(fitted, X, design), _whole(fitted, X, offset)
    scale = 1.0 if fitted.likelihood.classifies else np.abs(fitted.targets.scale)
    if fitted.monotone:
        found = _exact(fitted, outputs, offset).mean.var(axis=-1).mean() + 1e-300
        stretch = np.sqrt((dist.std("epistemic") ** 2).mean() / found).clip(0.1, 10)
        fitted = replace(fitted, monotone=replace(fitted.monotone, stretch=float(stretch)))
    # Epistemic variance is greater on new rows, and noise is not. But only it scales with exposure.
    kind = "epistemic" if fitted.likelihood.takes_exposure else "aleatoric"
    anchor = Anchor.of(
        features, dist._std("aleatoric") / scale, dist._std(kind) / scale, weight, kind
    )
    if design and kind == "aleatoric":
        least = ROOM * (weight @ (features @ anchor.errors) ** 2).sum() / weight.sum() ** 2
        fitted = replace(
            fitted, calibration=replace(fitted.calibration, least=float(min(least, MOST)))
        )
        dist = _whole(fitted, X, offset)
    left = dist._std("epistemic") / scale * np.sqrt(1 - anchor.share(features, dist)[1] ** 2)
    center = centre_of(_directions(fitted, outputs), features, weight[:, None] * left)
    return replace(fitted, anchor=replace(anchor, center=center, design=design))


def _parts(fitted: Fitted, X: Any, n_draws: int) -> Iterator[slice]:
    width = max(2 * N_FUNCTIONS, n_draws) * fitted.likelihood.n_outputs
    return chunks(X, width + X.shape[1])


def joint_parts(
    fitted: Fitted, X: Any, offset: np.ndarray | None, n_draws: int = 1
) -> Iterator[tuple[slice, Any, Outputs, np.ndarray]]:
    """Yield some rows, and a regressor's distribution, fixed functions and loadings for them."""
    for part in _parts(fitted, X, n_draws):
        own = None if offset is None else offset[part]
        dist, outputs = _whole(fitted, X[part], own), fixed_functions(fitted, X[part])
        yield part, dist, outputs, _loadings(fitted, X[part], outputs, dist)


def scores(vectors: np.ndarray, n_draws: int, seed: int) -> np.ndarray:
    """Return standard normal functions, shaped (rows, targets, draws)."""
    normals = np.random.default_rng(seed).standard_normal((n_draws, len(vectors)))
    return np.tensordot(vectors, normals, (0, 1))


def _turns(n_functions: int, n_draws: int, seed: int) -> np.ndarray:
    """Deal out the fixed functions at random, each as often as the others."""
    return np.resize(np.random.default_rng(seed).permutation(n_functions), n_draws)


def _log_chances(fitted: Fitted, logits: np.ndarray) -> np.ndarray:
    """Return each function's calibrated log probabilities. Its rows stand as rows of their own."""
    flat = Outputs(logits.reshape(1, -1, logits.shape[-1]), None, np.zeros((1, 1, 0)))
    logs = fitted.calibration.distribution(fitted.likelihood, flat, spread=False)._log_mean
    return logs.reshape(*logits.shape[:2], *logs.shape[1:])


def _as_drawn(chances: np.ndarray) -> Drawn:
    """Lay out probabilities shaped (functions, rows, classes), or with an axis of labels too."""
    shown = chances[..., 1] if chances.ndim == 4 else chances
    entropy = special.entr(chances).reshape(*chances.shape[:2], -1).sum(axis=-1, keepdims=True)
    return Drawn(np.moveaxis(shown, 0, -1), np.moveaxis(entropy, 0, -1))


def _exact(fitted: Fitted, outputs: Outputs, offset: np.ndarray | None) -> Drawn:
    """Return the fixed functions as they are, with no correction that differs between rows."""
    if fitted.likelihood.classifies:
        return _as_drawn(np.exp(_log_chances(fitted, outputs.mean)))
    scaled = fitted.scaled_distribution(outputs, offset)
    mean = InUnits(scaled, fitted.targets)._back(scaled._means)
    noise = np.abs(fitted.targets.scale) * np.sqrt(scaled._aleatoric)
    return Drawn(np.moveaxis(mean, 0, -1), np.moveaxis(noise, 0, -1))


def _matched(fitted: Fitted, X: Any, outputs: Outputs) -> Drawn:
    """Return a classifier's functions, moved to the reported mean and spread."""
    dist, centre = _whole(fitted, X, None), outputs.mean.mean(axis=0)
    changes = outputs.mean - centre
    if fitted.anchor:
        vectors = _loadings(fitted, X, outputs, dist)
        normals = fixed_draws(N_FUNCTIONS, len(vectors), seed=2)
        changes = np.tensordot(normals - normals.mean(axis=0), vectors, 1) * changes.std(axis=0)
    mean, wanted = (
        np.exp(dist._log_mean),
        np.sqrt(dist._spread.sum(axis=-1)).reshape(len(centre), -1),
    )
    scale, tilt = np.ones(wanted.shape), np.zeros(mean.shape)
    for _ in range(MATCHING_STEPS):
        chances = np.exp(_log_chances(fitted, centre + scale * changes) + tilt)
        for _ in range(3):
            chances /= chances.sum(axis=-1, keepdims=True)
            tilt += np.log(ratio := (mean + 1e-12) / (chances.mean(axis=0) + 1e-12))
            chances *= ratio
        chances /= chances.sum(axis=-1, keepdims=True)
        found = np.sqrt(chances.var(axis=0).sum(axis=-1)).reshape(wanted.shape)
        scale *= ((wanted + 1e-12) / (found + 1e-12)).clip(0.5, 2)
    return _as_drawn(chances)


def draw(
    fitted: Fitted, X: Any, n_draws: int, seed: int, offset: np.ndarray | None = None
) -> Iterator[tuple[slice, Drawn]]:
    """Yield some rows and their functions. The noise is a std, or for classes an entropy."""
    fitted.require_spread()
    if fitted.likelihood.classifies or fitted.monotone:
        for part in _parts(fitted, X, n_draws):
            outputs, own = (
                fixed_functions(fitted, X[part]),
                None if offset is None else offset[part],
            )
            every = (
                _exact(fitted, outputs, own)
                if fitted.monotone
                else _matched(fitted, X[part], outputs)
            )
            turns = _turns(every.mean.shape[-1], n_draws, seed)
            yield part, Drawn(every.mean[..., turns], every.noise[..., turns])
        return
    for part, dist, outputs, vectors in joint_parts(fitted, X, offset, n_draws):
        levels = np.sqrt(fitted.likelihood.predictive(*outputs)._aleatoric)
        levels *= dist._std("aleatoric") / (np.sqrt(np.mean(levels**2, axis=0)) + 1e-300)
        noise = np.moveaxis(levels[_turns(len(levels), n_draws, seed)], 0, -1)
        yield part, Drawn(dist._functions(scores(vectors, n_draws, seed)), noise)
