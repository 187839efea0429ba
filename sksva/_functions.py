"""Whole functions from a fitted model, where ``Fitted`` gives only each row's distribution."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ._data.batches import to_inputs
from ._data.rows import chunks
from ._engines.devices import CPU
from ._fitted import Fitted
from ._predictive.joint import Anchor, directions, loadings
from ._predictive.pieces import join
from ._predictive.posterior import N_FUNCTIONS, Outputs, fixed_draws

MATCHING_STEPS = 8


class Drawn(NamedTuple):
    """Some functions' values, and the size of the noise about them, with a last axis of draws."""

    mean: np.ndarray
    noise: np.ndarray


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
        if not number:
            mixed = outputs
        mixed.mean[number :: len(versions)] = outputs.mean[number :: len(versions)]
    return mixed


def _directions(fitted: Fitted, outputs: Outputs) -> np.ndarray:
    """Return the directions of the predicting outputs, or of the means if more outputs set them."""
    likelihood = fitted.likelihood
    if likelihood.outputs_per_target == 1 + len(likelihood.noise_blocks):
        return directions(outputs.mean[..., : likelihood.n_targets])
    return directions(likelihood.predictive(*outputs)._means)


def anchored(fitted: Fitted, X: Any, weight: np.ndarray, dist: Any) -> Fitted:
    """Return a regressor with the anchor of some training rows, given their distribution."""
    vectors = _directions(fitted, fixed_functions(fitted, X))
    stds = (dist._std(kind) / np.abs(fitted.targets.scale) for kind in ("epistemic", "aleatoric"))
    # Epistemic variance is greater on new rows, and noise is not. But only it scales with exposure.
    kind = "epistemic" if fitted.likelihood.takes_exposure else "aleatoric"
    return replace(fitted, anchor=Anchor.of(vectors, next(stds), next(stds), weight, kind))


def _parts(fitted: Fitted, X: Any, n_draws: int) -> Iterator[slice]:
    width = max(N_FUNCTIONS, n_draws) * fitted.likelihood.n_outputs
    return chunks(X, width + X.shape[1])


def joint_parts(
    fitted: Fitted, X: Any, offset: np.ndarray | None, n_draws: int = 1
) -> Iterator[tuple[slice, Any, Outputs, np.ndarray]]:
    """Yield some rows, and a regressor's distribution, fixed functions and loadings for them."""
    for part in _parts(fitted, X, n_draws):
        own = None if offset is None else offset[part]
        dist = join(list(fitted.distributions(X[part], "cpu", True, own)))
        outputs = fixed_functions(fitted, X[part])
        yield part, dist, outputs, loadings(_directions(fitted, outputs), fitted.anchor, dist)


def scores(vectors: np.ndarray, n_draws: int, seed: int) -> np.ndarray:
    """Return standard normal functions, shaped (rows, targets, draws)."""
    normals = np.random.default_rng(seed).standard_normal((n_draws, len(vectors)))
    return np.tensordot(vectors, normals, (0, 1))


def _turns(n_functions: int, n_draws: int, seed: int) -> np.ndarray:
    """Deal out the fixed functions at random, each as often as the others."""
    return np.resize(np.random.default_rng(seed).permutation(n_functions), n_draws)


def _class_draws(fitted: Fitted, X: Any, n_draws: int, seed: int) -> Drawn:
    dist = join(list(fitted.distributions(X, "cpu", True)))
    outputs, own = fixed_functions(fitted, X), dist.std()
    center, scale = outputs.mean.mean(axis=0), np.ones((len(dist), 1))
    wanted, tilt = np.linalg.norm(own, axis=1, keepdims=True), np.zeros(own.shape)
    for _ in range(MATCHING_STEPS):  # towards the reported mean and spread, which few draws miss
        mean = center + scale * (outputs.mean - center)
        # Each function's row stands as a row of its own.
        flat = Outputs(mean.reshape(1, -1, mean.shape[-1]), None, outputs.noise[:1])
        logs = fitted.calibration.distribution(fitted.likelihood, flat)._log_mean
        for _ in range(3):
            chances = special.softmax(logs.reshape(*mean.shape[:2], -1) + tilt, axis=-1)
            tilt += np.log((dist.mean() + 1e-12) / (chances.mean(axis=0) + 1e-12))
        found = np.linalg.norm(chances.std(axis=0), axis=1, keepdims=True)
        scale *= ((wanted + 1e-12) / (found + 1e-12)).clip(0.5, 2)
    chances = np.moveaxis(chances[_turns(len(chances), n_draws, seed)], 0, -1)
    return Drawn(chances, special.entr(chances).sum(axis=1, keepdims=True))


def draw(
    fitted: Fitted, X: Any, n_draws: int, seed: int, offset: np.ndarray | None = None
) -> Iterator[tuple[slice, Drawn]]:
    """Yield some rows and their functions. The noise is a std, or for classes an entropy."""
    fitted.require_spread()
    if fitted.likelihood.classifies:
        for part in _parts(fitted, X, n_draws):
            yield part, _class_draws(fitted, X[part], n_draws, seed)
        return
    for part, dist, outputs, vectors in joint_parts(fitted, X, offset, n_draws):
        levels = np.sqrt(fitted.likelihood.predictive(*outputs)._aleatoric)
        levels *= dist._std("aleatoric") / (np.sqrt(np.mean(levels**2, axis=0)) + 1e-300)
        noise = np.moveaxis(levels[_turns(len(levels), n_draws, seed)], 0, -1)
        yield part, Drawn(dist._functions(scores(vectors, n_draws, seed)), noise)
