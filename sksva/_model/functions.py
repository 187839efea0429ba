"""Whole functions from a fitted model, where ``Fitted`` gives only each row's distribution."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._data.batches import to_inputs
from .._data.rows import chunks
from .._engines.devices import CPU
from .._predictive.joint import Design, directions, loadings
from .._predictive.pieces import join
from .._predictive.posterior import N_FUNCTIONS, Outputs, fixed_draws
from .._predictive.units import InUnits
from .._terms.base import Role
from .._terms.sums import combined
from .fitted import Fitted

MATCHING_STEPS = 8


class Drawn(NamedTuple):
    """Some functions' values, and the size of the noise about them, with a last axis of draws."""

    mean: np.ndarray
    noise: np.ndarray


def _drawn_functions(fitted: Fitted, X: Any) -> Outputs:
    """Return the network's functions, each with a draw of every term, for rows with known cells."""
    query = fitted.query(X)
    functions = fitted.posterior.functions(to_inputs(query.x, CPU))
    if fitted.has_direct_layer:
        if (turns := N_FUNCTIONS // len(functions.mean)) > 1:  # a short chain's few draws
            functions = Outputs.mixed([functions] * turns)
        zeros = np.zeros((1, fitted.likelihood.n_targets))
        functions = combined(functions, fitted.replaced_share, zeros)
    for term in sorted(fitted.terms, key=lambda term: term.role == Role.CONSTRAINED):
        functions = term.draws(query, functions)
    return functions


def fixed_functions(fitted: Fitted, X: Any) -> Outputs:
    """Return the posterior's own functions. Each takes one stand-in for any unknown cell."""
    encoder, versions = fitted.encoder, [X := fitted.as_read(X)]
    if (unknown := encoder.unknown(X)) is not None and encoder.stand_ins is not None:
        versions = encoder.versions(X, unknown)
    for number, version in enumerate(versions):
        outputs = _drawn_functions(fitted, version)
        if not number:
            mixed = outputs
        mixed.mean[number :: len(versions)] = outputs.mean[number :: len(versions)]
    return mixed


def output_directions(fitted: Fitted, outputs: Outputs) -> np.ndarray:
    """Return the directions of the predicting outputs, or of the means if more outputs set them."""
    likelihood, mean = fitted.likelihood, outputs.mean
    if likelihood.is_softmax:
        return directions(mean - mean.mean(axis=-1, keepdims=True))
    if likelihood.has_one_predicting_block:
        return directions(mean[..., : likelihood.n_targets])
    return directions(likelihood.predictive(*outputs)._means)


def anchor_features(fitted: Fitted, X: Any, design: Design | None) -> np.ndarray:
    if design is None:
        return np.ones((X.shape[0], 1))
    if (unknown := fitted.encoder.unknown(X := fitted.as_read(X))) is not None:
        X = fitted.encoder.versions(X, unknown)[0]
    return design(fitted.encoder.unmuted(X))


def _loadings(fitted: Fitted, X: Any, outputs: Outputs, dist: Any) -> np.ndarray:
    features = anchor_features(fitted, X, fitted.anchor.design if fitted.anchor else None)
    return loadings(output_directions(fitted, outputs), fitted.anchor, features, dist)


def distribution_of(fitted: Fitted, X: Any, offset: np.ndarray | None) -> Any:
    return join(list(fitted.distributions(X, "cpu", True, offset)))


def _parts(fitted: Fitted, X: Any, n_draws: int) -> Iterator[slice]:
    width = max(2 * N_FUNCTIONS, n_draws) * fitted.likelihood.n_outputs
    return chunks(X, width + X.shape[1])


def joint_parts(
    fitted: Fitted, X: Any, offset: np.ndarray | None, n_draws: int = 1
) -> Iterator[tuple[slice, Any, Outputs, np.ndarray]]:
    """Yield some rows, and a regressor's distribution, fixed functions and loadings for them."""
    for part in _parts(fitted, X, n_draws):
        shift = None if offset is None else offset[part]
        dist, outputs = distribution_of(fitted, X[part], shift), fixed_functions(fitted, X[part])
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


def plain_functions(fitted: Fitted, X: Any, outputs: Outputs, offset: np.ndarray | None) -> Drawn:
    """Return the fixed functions as they are, with no correction that differs between rows."""
    if fitted.likelihood.classifies:
        return _as_drawn(np.exp(_log_chances(fitted, outputs.mean)))
    whole = InUnits(fitted.scaled_distribution(X, outputs, offset), fitted.targets)
    mean = whole._back((scaled := whole._moments)._means)
    noise = np.abs(fitted.targets.scale) * np.sqrt(scaled._aleatoric)
    return Drawn(np.moveaxis(mean, 0, -1), np.moveaxis(noise, 0, -1))


def _matched(fitted: Fitted, X: Any, outputs: Outputs) -> Drawn:
    """Return a classifier's functions, moved to the reported mean and spread."""
    dist, centre = distribution_of(fitted, X, None), outputs.mean.mean(axis=0)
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
    is_constrained = bool(fitted.terms_of(Role.CONSTRAINED))
    if fitted.likelihood.classifies or is_constrained:
        for part in _parts(fitted, X, n_draws):
            outputs, shift = (
                fixed_functions(fitted, X[part]),
                None if offset is None else offset[part],
            )
            every = (
                plain_functions(fitted, X[part], outputs, shift)
                if is_constrained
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
