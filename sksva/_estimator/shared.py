"""The parameters and attributes that every estimator has."""

from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import BaseEstimator

from .constraints import MONOTONIC_CST
from .parameters import (
    BOOL,
    COLUMNS,
    CV,
    EFFORT,
    POSITIVE,
    SEED,
    Parameter,
    instance,
    integer,
    with_parameters,
)


@with_parameters
class SharedParameters(BaseEstimator):
    """Their defaults, their kinds and their documentation."""

    effort: float = 1.0
    max_time: float | None = None
    max_iter: int | str = "auto"
    batch_size: int | str = "auto"
    scaling: str = "auto"
    categorical_features: Any = "from_dtype"
    text_features: Any = "auto"
    series: Any = "auto"
    monotonic_cst: Any = None
    direct_layer: bool | str = "auto"
    cv: Any = "auto"
    device: Any = "auto"
    random_state: Any = None
    verbose: int = 0

    _parameters: ClassVar[dict[str, Parameter]] = {
        "effort": Parameter(
            "About how many times the default's work to spend. It scales whatever is 'auto': "
            "members, chains, widths and passes. From 2 up, a table's direct layer spends most of "
            "it on wide networks.",
            EFFORT,
        ),
        "max_time": Parameter(
            "The seconds that ``fit`` may take, apart from compiling. If they are too few, it "
            "makes fewer steps, perhaps on a sample of the rows, and warns. Such a fit is not "
            "reproducible.",
            POSITIVE,
            None,
        ),
        "max_iter": Parameter(
            "The number of passes over the data. 'auto' makes more of them on fewer rows.",
            integer(1),
            "auto",
        ),
        "batch_size": Parameter(
            "The most rows in one step. 'auto' depends on the data and the network.",
            integer(1),
            "auto",
        ),
        "scaling": Parameter(
            "'standard' standardises X and a real-valued y, and 'none' leaves both alone. "
            "'auto' also tames skewed columns and wild cells, and drops irrelevant "
            "columns for good. Sparse X is never centred. Results are always in the user's units.",
            "auto",
            "standard",
            "none",
        ),
        "categorical_features": Parameter(
            "The columns that have levels. 'from_dtype' takes a frame's category, enum and text "
            "columns, but for text whose cells are all numbers without leading zeros. None takes "
            "no column.",
            COLUMNS,
            "from_dtype",
            None,
        ),
        "text_features": Parameter(
            "The columns of free text or tags. 'auto' takes a frame's text columns whose cells "
            "differ by their words, and share some. None takes no column.",
            COLUMNS,
            "auto",
            None,
        ),
        "series": Parameter(
            "The columns that together name a row's series, in a table with dates. They are read "
            "as levels, whatever their dtype. 'auto' takes the columns of levels that tell apart "
            "the rows of one date. None gives all rows one forecast.",
            COLUMNS,
            "auto",
            None,
        ),
        "monotonic_cst": MONOTONIC_CST,
        "direct_layer": Parameter(
            "Whether ``fit`` puts a Bayesian linear layer beside the network: a line, a smooth "
            "function, an effect for each group, and boosted trees for sharp rules. 'auto' does "
            "for a table with hidden layers and ``scaling='auto'``.",
            BOOL,
            "auto",
        ),
        "cv": CV,
        "device": Parameter(
            "A PyTorch device, such as 'cpu' or 'cuda:1'. 'auto' gives long training of wide or "
            "convolutional networks to any CUDA GPU with room, and does all else on the CPU.",
            instance("str or torch.device", str, torch.device),
        ),
        "random_state": Parameter(
            "The seed of every random choice. No global generator is used.",
            SEED,
            instance("NumPy generator", np.random.RandomState, np.random.Generator),
            None,
        ),
        "verbose": Parameter(
            "Whether to show each stage, and a progress bar with the loss.", integer(0), BOOL
        ),
    }
    _attributes: ClassVar[dict[str, str]] = {
        "n_iter_ : int": "The number of iterations run, as ``max_iter`` counts them.",
        "feature_relevance_ : ndarray of shape (n_features,)": "The factor on each scaled "
        "column: 1, less if it seemed irrelevant, and 0 if it was dropped or constant.",
        "feature_importances_ : ndarray of shape (n_features,)": "Each column's share of the "
        "squared change in the outputs when it is shuffled. Only ``fit`` measures them.",
        "n_features_in_ : int": "The number of columns seen in fitting.",
        "feature_names_in_ : ndarray of str": "Their names, if X was a data frame.",
    }
