"""What is fitted after the network, by held-out rows: its rivals' shares, and the debiasing line.

A fold model is a network that never saw some rows. It gets its own terms from the rows that it did
see, so the held-out rows show what the whole model does on new ones.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data.rows import Rows, chunks, spaced
from .._engines.devices import CPU
from .._engines.parallel import shared_out
from .._likelihoods import Likelihood
from .._model.fitted import FOOTPRINT
from .._network.passes import affine
from .._predictive.posterior import Outputs, Posterior
from .._terms.base import Term
from .._terms.dense import Dense
from .._terms.linear import Linear, features
from .._terms.loss import centre, imbalance, is_bent, residuals
from .._terms.sums import combined, widened
from .._terms.weighing import WeightPrior, weigh
from .before_network import DenseFit
from .debiasing import Features, residual_lines
from .problem import OutOfFold, Problem, Solution

DENSE_SHARE, RIVAL_SHARE = WeightPrior(0.3, 10.0, 1.0), WeightPrior(0.3, 16.0, 1.0)
# Of the debiasing line. It costs held-out rows a little by design, so only clear harm may lower it.
LINE = WeightPrior(1.0, 60.0, 1.0)
# Below so many rows, the prior of the dense share moves to 1, and gains up to so much precision.
FEW_ROWS, SURE = 100, 300.0
MAX_ROWS = 60_000  # for the line
LOG_LIMIT = 1.5  # of a log mean's shift. Its residual is only a tangent, which overshoots.


class CrossFitted(Protocol):
    """Trees or wide networks: a term whose members each left a fold of the rows out."""

    @property
    def term(self) -> Any:
        """The term, with a ``share`` to set, and a ``whole`` that gives its moments before that."""

    def held_out(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return those moments, by the members that never saw each row."""


class Residuals(NamedTuple):
    """A model's working residuals and their weights, shaped (rows, targets)."""

    errors: np.ndarray
    weight: np.ndarray  # 0 for a row that the model did not train on


class _Blend(NamedTuple):
    """What takes the place of a share of the network, on some rows, with that share applied."""

    share: float
    mean: np.ndarray  # (rows, targets)
    variance: Any = 0.0

    def plus(self, share: float, mean: np.ndarray, variance: Any = 0.0) -> "_Blend":
        """Let something take the place of a share of the network and of this, together."""
        kept = 1 - share
        variance = kept**2 * self.variance + share**2 * variance
        return _Blend(kept * self.share + share, kept * self.mean + share * mean, variance)

    def beside(self, likelihood: Likelihood, network: Outputs, rows: Rows) -> Outputs:
        """Return the sum of a network's own outputs, this, and the rows' offsets."""
        outputs = combined(network, self.share, self.mean)
        if not isinstance(self.variance, float):
            levels = 0 if rows.offset_variance is None else rows.offset_variance
            outputs = widened(likelihood, outputs, self.variance + levels)
        return outputs.plus(rows.offset)


def _own_outputs(posterior: Posterior, rows: Rows, spread: bool = True) -> Outputs:
    return posterior.of_rows(replace(rows, offset=None), CPU, spread)


def _share(
    likelihood: Likelihood, outputs: Outputs, mean: np.ndarray, rows: Rows, prior: WeightPrior
) -> float:
    """Return the share of some held-out outputs whose place a rival's ``mean`` should take."""
    change = mean - centre(likelihood, outputs) + (0 if rows.offset is None else rows.offset)
    return float(weigh(likelihood, outputs, change[None], rows, prior)[0])


def _priors(n_rows: int) -> tuple[WeightPrior, WeightPrior]:
    """Return the dense blocks' and a rival's. On few rows, an exact posterior is likely to win."""
    scarce = 1 / (1 + (n_rows / FEW_ROWS) ** 2)
    precision = DENSE_SHARE.precision + SURE * scarce**2
    return (
        DENSE_SHARE._replace(mean=DENSE_SHARE.mean + scarce, precision=precision),
        RIVAL_SHARE._replace(mean=RIVAL_SHARE.mean * (1 - scarce)),
    )


def _shares(
    dense: DenseFit,
    linears: list[Linear],
    rivals: list[CrossFitted],
    solution: Solution,
    n_rows: int,
) -> tuple[list[float], OutOfFold]:
    """Weigh the dense blocks against the network, and then each rival against all before it.

    ``linears`` has each fold model's dense blocks. Return the shares that the blocks and each rival
    end with, and the out-of-fold predictions.
    """
    likelihood = dense.likelihood
    dense_prior, rival_prior = _priors(n_rows)
    posteriors, _, held = zip(*solution.fold_models, strict=True)
    rows, network = Rows.join(held), Outputs.stack(shared_out(_own_outputs, posteriors, held))
    moments = shared_out(Linear.moments, linears, [part.X.astype(np.float64) for part in held])
    mean, variance = map(np.vstack, zip(*moments, strict=True))
    shares = [_share(likelihood, network.plus(rows.offset), mean, rows, dense_prior)]
    blend = _Blend(0.0, 0 * mean).plus(shares[0], mean, variance)
    for rival in rivals:
        mean, variance = rival.held_out(rows)
        share = _share(likelihood, blend.beside(likelihood, network, rows), mean, rows, rival_prior)
        blend = blend.plus(share, mean, variance)
        shares = [*(earlier * (1 - share) for earlier in shares), share]
    return shares, OutOfFold(rows, blend.beside(likelihood, network, rows))


def _dense_means(linears: list[Linear], x: np.ndarray) -> list[np.ndarray]:
    """Return the means of some posteriors that have the same features."""
    blocks, weights = linears[0].blocks, np.hstack([linear.weights for linear in linears])
    parts = (
        features(blocks, x[part].astype(np.float64)) @ weights for part in chunks(x, len(weights))
    )
    return np.hsplit(np.vstack(list(parts)), len(linears))


def _debiased(
    design: Features, rows: Rows, fits: list[Residuals], out_of_fold: OutOfFold, held: list[Rows]
) -> tuple[np.ndarray, OutOfFold]:
    """Fit a line to each model's residuals, the whole model's last, and weigh it by held-out rows.

    Return that last line, shaped (features + 1, targets), and the predictions with their lines.
    """
    *lines, whole = residual_lines(design.likelihood, design(rows), rows.total_weight, list(fits))
    added = np.vstack([affine(design(part), line) for part, line in zip(held, lines, strict=True)])
    (trust,) = weigh(design.likelihood, out_of_fold.outputs, added[None], out_of_fold.rows, LINE)
    return trust * whole, out_of_fold.plus(trust * added)


def fit_after(
    problem: Problem, dense: DenseFit, rivals: list[CrossFitted], solution: Solution
) -> tuple[tuple[Term, ...], OutOfFold | None]:
    """Return the terms that follow the network, and the out-of-fold predictions with them.

    Parameters
    ----------
    problem
        Its rows have the offsets that the network had.
    dense, rivals
        The line and the smooth block, and any other terms, which have learned from the same rows.
    solution
        The network, and its fold models. Without any, there are no predictions to return.
    """
    likelihood, fold_models, whole = dense.likelihood, solution.fold_models, dense.whole()
    data, beyond = problem.data, dense.extrapolation(whole)
    if not fold_models:
        # The length scales ignore the weights, which in a table of frequencies say nearly all.
        share = DENSE_SHARE.mean * min(len(data) / data.total_weight, 1)
        return (Dense((whole,), share), beyond), None

    posteriors, trained, held = map(list, zip(*fold_models, strict=True))
    linears = shared_out(dense.on, trained)
    (dense_share, *shares), out_of_fold = _shares(dense, linears, rivals, solution, len(data))
    terms: list[Term] = [Dense((whole,), dense_share), beyond]
    rows = data.take(sample := spaced(len(data), problem.shortened(MAX_ROWS)))
    of_rivals = np.zeros((len(rows), likelihood.n_targets))
    for rival, share in zip(rivals, shares, strict=True):
        if share:
            terms.append(replace(rival.term, share=share))
            for part in chunks(rows.X, FOOTPRINT):
                of_rivals[part] += share * rival.term.whole(rows.X[part])[0]

    def in_sample(posterior: Posterior, mean: np.ndarray) -> Outputs:
        network = _own_outputs(posterior, rows, is_bent(likelihood) and not likelihood.classifies)
        blend = _Blend(dense_share + sum(shares), dense_share * mean + of_rivals)
        return blend.beside(likelihood, network, rows)

    def left_by(posterior: Posterior, mean: np.ndarray, train: np.ndarray) -> Residuals:
        errors, weight = residuals(likelihood, in_sample(posterior, mean), rows)
        return Residuals(errors, weight * np.isin(sample, train)[:, None])

    *means, whole_mean = _dense_means([*linears, whole], rows.X)
    outputs = in_sample(solution.posterior, whole_mean)
    fits = shared_out(left_by, posteriors, means, trained)
    fits.append(Residuals(*residuals(likelihood, outputs, rows)))
    design = Features.of(dense, rows)
    line, out_of_fold = _debiased(design, rows, fits, out_of_fold, held)

    shift = np.zeros(likelihood.n_targets)
    if not likelihood.classifies and rows.upper is None:  # calibration shifts censored targets
        limit = LOG_LIMIT if likelihood.exponential else np.inf
        shift = imbalance(likelihood, outputs.plus(affine(design(rows), line)), rows)
        shift = shift.clip(-limit, limit)
    line[-1] += shift
    return (*terms, *design.terms(line, data.X.shape[1])), out_of_fold.plus(shift)
