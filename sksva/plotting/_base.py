"""What the displays share."""

from typing import Any, Self

LABELLED = "sksva-labelled"  # marks what is drawn with the user's text as its label


def plain(text: Any) -> str:
    """Return the user's text as matplotlib will show it, and not take it for mathematics."""
    return str(text).replace("$", r"\$")


def legend(ax: Any) -> None:
    """Draw a legend above the data, also of labels that start with an underscore."""
    labelled = [part for part in (*ax.lines, *ax.collections) if part.get_gid() == LABELLED]
    handles = list(dict.fromkeys([*ax.get_legend_handles_labels()[0], *labelled]))
    longest = max(len(handle.get_label()) for handle in handles)
    width = 12 * ax.get_position().width * ax.figure.get_figwidth()  # in characters
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2, "frameon": False}
    drawn = ax.legend(
        handles, ["label"] * len(handles), ncols=max(int(width / (longest + 7)), 1), **place
    )
    for text, handle in zip(drawn.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())


class Display:
    """Draws itself on some axes."""

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Self:
        """Draw the display, and set ``ax_`` and ``figure_``.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError("Displays need matplotlib: pip install matplotlib") from error
            _, ax = pyplot.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self
