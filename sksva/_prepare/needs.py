"""What a family asks of the steps around its method."""

from collections.abc import Callable
from dataclasses import dataclass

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
    chooses_likelihood: bool = True
    can_use: Callable[[Likelihood], bool] = lambda _: True

    def style(self, schema: Schema | None, n_columns: int, is_sparse: bool) -> Style:
        """Return how the columns are to become inputs."""
        if self.pixels > 1:
            return Style(self.scaling, False, self.pixels)
        # A linear model stays linear in the user's features, with one prior for all.
        bends = self.scaling == "auto" and self.is_network and not is_sparse
        kinds = tuple(field.kind for field in schema.fields) if schema else ()
        clocks, is_table = schema.clocks if schema else (), bends and n_columns <= MAX_TABLE_COLUMNS
        return Style(self.scaling, bends, kinds=kinds, clocks=clocks, is_table=is_table)
