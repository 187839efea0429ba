"""What a fit decided, and what drives its predictions, with posterior intervals.

All go by the user's own columns, and see through the same wrappers as :func:`sksva.predict_dist`.
:mod:`sksva.plotting` draws their results.
"""

from ._attributions import attributions
from ._dependence import partial_dependence
from ._importance import importance
from ._summary import summary

__all__ = ["attributions", "importance", "partial_dependence", "summary"]
