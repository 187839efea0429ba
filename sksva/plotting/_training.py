"""Displays of how a fit went."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimator.workflow import innermost
from ._base import Display, legend, plain


def _fitted_attribute(model: Any, name: str, needs: str) -> Any:
    """Return the estimator inside any wrappers, which must have an attribute."""
    check_is_fitted(model := innermost(model))
    if not hasattr(model, name):
        raise TypeError(f"This display needs {needs}; got {type(model).__name__}.")
    return model


class GrowthHistoryDisplay(Display):
    """Each layer's width during training, with rejected proposals and removals marked.

    Parameters
    ----------
    sizes : ndarray of shape (n_passes, n_layers)
        The widths in each pass.
    decisions : dict of ndarray
        A ``growth_history_``.
    """

    def __init__(self, *, sizes: np.ndarray, decisions: dict[str, np.ndarray]) -> None:
        self.sizes, self.decisions = sizes, decisions

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw a fitted estimator's growth.

        Parameters
        ----------
        estimator : estimator
            A fitted growing estimator, perhaps inside wrappers.
        ax : matplotlib axes, default=None
            Where to draw.

        Returns
        -------
        GrowthHistoryDisplay
            The display.
        """
        model = _fitted_attribute(estimator, "growth_history_", "a growing estimator")
        return cls(
            sizes=model.history_["hidden_layer_sizes"], decisions=model.growth_history_
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        passes, decisions = np.arange(1, len(self.sizes) + 1), self.decisions
        for layer, widths in enumerate(self.sizes.T, start=1):
            ax.step(passes, widths, label=f"Layer {layer}")
        for action, marker, label in (("reject", "x", "Rejected"), ("remove", "v", "Pruned")):
            chosen = decisions["action"] == action
            if chosen.any():
                when = decisions["iteration"][chosen]
                widths = self.sizes[when - 1, decisions["layer"][chosen]]
                ax.scatter(when, widths, marker=marker, color="black", zorder=3, label=label)
        ax.set(xlabel="Pass", ylabel="Hidden units", ylim=(0, None))
        legend(ax)


class ChainTraceDisplay(Display):
    """One quantity along each of a sampler's chains.

    Parameters
    ----------
    traces : ndarray of shape (n_chains, n_draws)
        The quantity at each draw.
    ylabel : str, default="Value"
        Its name.
    """

    def __init__(self, *, traces: np.ndarray, ylabel: str = "Value") -> None:
        self.traces, self.ylabel = traces, ylabel

    @classmethod
    def from_estimator(cls, estimator: Any, *, quantity: str = "loss", ax: Any = None) -> Self:
        """Draw a fitted sampler's traces.

        Parameters
        ----------
        estimator : estimator
            A fitted sampling estimator, perhaps inside wrappers.
        quantity : {"loss", "prediction"}, default="loss"
            The entry of ``history_`` to draw.
        ax : matplotlib axes, default=None
            Where to draw.

        Returns
        -------
        ChainTraceDisplay
            The display.
        """
        history = _fitted_attribute(estimator, "diagnostics_", "a sampling estimator").history_
        if quantity not in history:
            raise ValueError(f"quantity must be one of {list(history)}; got {quantity!r}.")
        return cls(traces=history[quantity], ylabel=quantity.capitalize()).plot(ax)

    def _draw(self, ax: Any) -> None:
        for number, trace in enumerate(self.traces, start=1):
            ax.plot(np.arange(1, len(trace) + 1), trace, linewidth=1, label=f"Chain {number}")
        ax.set(xlabel="Draw", ylabel=plain(self.ylabel))
        legend(ax)
