"""What a family asks of the steps around its method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._columns.base import Style
from .._columns.schema import Schema
from .._likelihoods import Likelihood

MAX_TABLE_COLUMNS = 700  # more are pixels or words


@dataclass(frozen=True)
class Needs:
    """A record that each estimator fills in from its parameters."""

    scaling: str
    is_network: bool  # whether it has hidden layers
    pixels: int = 1  # so many neighbouring columns share their units
    ramp_height: float = 0.0  # 0 if it takes neither ramps nor contrasts
    direct_layer: bool = True  # whether "auto" gives a table one
    noise_share: bool = False  # whether its prior reads ``Problem.unexplained``, even off a table
    screens: bool = True  # whether irrelevant inputs may be dropped
    noise_varies: bool = False  # whether the usual likelihood has input-dependent noise
    noise_is_known: bool = False
    takes_constraints: bool = True
    chooses_likelihood: bool = True
    can_use: Callable[[Likelihood], bool] = lambda _: True

    def constrained(self) -> "Needs":
        """Return the needs under monotone constraints, which reach only the predicting outputs."""

        def can_use(likelihood: Likelihood) -> bool:
            return self.can_use(likelihood) and likelihood.has_one_predicting_block

        return replace(self, can_use=can_use)

    def style(self, schema: Schema | None, n_columns: int, is_sparse: bool) -> Style:
        """Return how the columns are to become inputs."""
        if self.pixels > 1:
            return Style(self.scaling, False, self.pixels)
        # A linear model stays linear in the user's features, with one prior for all.
        is_free = self.scaling == "auto" and self.is_network
        style = Style(self.scaling, is_free and not is_sparse)
        if schema:
            style = style._replace(
                kinds=schema.kinds,
                clocks=schema.clocks,
                owners=(*schema.owners,),
                series=schema.series,
            )
        is_table = style.reshapes and n_columns <= MAX_TABLE_COLUMNS
        return style._replace(is_table=is_table, cuts_off=is_free and is_sparse)
