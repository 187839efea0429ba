"""A short report of what a fit decided."""

import html
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._columns.field import Field
from .._estimator.workflow import inner_model, innermost

MAX_SHOWN = 40  # columns, the most used first
Section = tuple[str, list[list[str]]]


def _shown(value: Any) -> str:
    return ("" if np.isnan(value) else f"{value:.4g}") if isinstance(value, float) else str(value)


class Summary(Bunch):
    """What :func:`summary` returns."""

    def _sections(self) -> list[Section]:
        order = np.arange(len(self.feature_names))
        title = "Columns"
        if len(order) > MAX_SHOWN:
            order = np.argsort(-np.nan_to_num(self.use), kind="stable")[:MAX_SHOWN]
            title = f"The {MAX_SHOWN} most used of {len(self.feature_names):,} columns"
        columns = [
            [self.feature_names[n], self.read_as[n], round(float(self.use[n]), 2)] for n in order
        ]
        fit = {"rows": self.n_samples, "likelihood": self.likelihood, **self.settings}
        tables: dict[str, list[Any]] = {
            self.estimator: list(fit.items()),
            title: [["name", "read as", "use"], *columns],
            "Effects that differ by group": [[f"{b}", f"by {a}"] for a, b in self.pairs],
            "Likelihoods, by their gain in held-out log probability": list(
                self.likelihoods.items()
            ),
            "Blocks, by share of variance": [(k, f"{v:.0%}") for k, v in self.blocks.items()],
            "Held-out rows, which also set the calibration": list(self.held_out.items()),
        }
        return [(k, [list(map(_shown, row)) for row in rows]) for k, rows in tables.items() if rows]

    def __repr__(self) -> str:
        lines = []
        for title, rows in self._sections():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            padded = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
            lines += [title, *("  " + line for line in padded)]
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        lines = []
        for title, rows in self._sections():
            lines.append(
                f'<tr><th colspan="3" style="text-align: left">{html.escape(title)}</th></tr>'
            )
            for row in rows:
                cells = (f'<td style="text-align: left">{html.escape(cell)}</td>' for cell in row)
                lines.append(f"<tr>{''.join(cells)}</tr>")
        return f"<table>{''.join(lines)}</table>"


def _reading(field: Field, n_whole: int) -> str:
    levels = f"{len(field.keys):,} levels"
    if field.words:
        return "free text" if field.kind == "text" else f"free text, and {levels}"
    if field.kind == "number" and n_whole > 2:
        return f"number ({n_whole:,} different integers)"
    return levels if field.kind == "level" else field.kind


def _readings(model: Any) -> list[str]:
    fitted, count = model._fitted, model.n_features_in_
    fields = model._schema.fields if model._schema else (Field("number"),) * count
    whole = fitted.fit_report.whole if fitted.fit_report else ()
    notes = [[_reading(f, whole[n] if len(whole) else 0)] for n, f in enumerate(fields)]
    for position, factor in enumerate(model.feature_relevance_):
        notes[position] += ["not used"] if factor == 0 else ["scaled down"] * bool(factor < 1)
    for term in fitted.terms:
        for position, note in term.notes:
            notes[model._owners[position]].append(note)
    return list(map(", ".join, notes))


def _names_from_steps(model: Any) -> list[str]:
    """Return the names that a pipeline gives the columns for its last step, if it can."""
    names = None
    with suppress(AttributeError, ValueError):  # some transformers name nothing
        while (inner := inner_model(model)) is not None:
            if isinstance(model, Pipeline) and len(model) > 1:
                names = model[:-1].get_feature_names_out(names)
            model = inner
        return [] if names is None else list(names)
    return []


def summary(model: Any) -> Summary:
    """Report how each column was read, and what each "auto" became.

    Parameters
    ----------
    model : estimator
        A fitted model, as :func:`sksva.predict_dist` takes it. In a pipeline, the columns are those
        that reach its last step.

    Returns
    -------
    Bunch
        It prints as a report, and as a table in a notebook. For each of ``feature_names``,
        ``read_as`` has a few words, and ``use`` the change in the outputs when it is shuffled, over
        that between rows. In each of ``pairs``, the second column's effect differs by the first's
        level. ``likelihood`` is the one in use, and ``likelihoods`` has its rivals'
        gains over it. ``settings`` has the sizes, ``blocks`` each block's share, and
        ``held_out`` the scores on rows that a network never saw. The figures are of the last
        ``fit``, and a model from ``partial_fit`` or an earlier release has none.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import sksva
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> report = sksva.inspection.summary(sksva.PBPRegressor(random_state=0).fit(X, y))
    >>> report.read_as[0]
    'number (58 different integers)'
    """
    given = _names_from_steps(model)
    if not hasattr(model := innermost(model), "predict_dist"):
        raise TypeError(f"summary needs an sksva estimator; got {type(model).__name__}.")
    check_is_fitted(model)
    fitted, count = model._fitted, model.n_features_in_
    fit_report, use = fitted.fit_report, np.full(count, np.nan)
    if fit_report and len(fit_report.use):
        use = np.sqrt(np.bincount(model._owners, fit_report.use**2))
    settings = {"inputs": fitted.encoder.n_kept, "hidden layers": fitted.posterior.hidden}
    if hasattr(model, "n_members_"):
        settings["members"] = model.n_members_
    if hasattr(model, "diagnostics_"):
        settings["chains"] = len(model.diagnostics_["step_size"])
    settings["iterations"] = model.n_iter_
    rivals = fit_report.likelihoods if fit_report else {}
    rivals = rivals if fitted.likelihood.name in rivals else {}  # a stream may have begun anew
    n_rows = max(fitted.stream.rows if fitted.stream else 0, fit_report.n_rows if fit_report else 0)
    names = np.array(getattr(model, "feature_names_in_", given or range(count)), object)
    pairs = [tuple(names[model._owners[list(p)]]) for term in fitted.terms for p in term.pairs]
    return Summary(
        estimator=type(model).__name__,
        n_samples=n_rows or None,
        feature_names=names,
        read_as=_readings(model),
        use=use,
        pairs=pairs,
        likelihood=fitted.likelihood.name,
        likelihoods={
            name: score - rivals[fitted.likelihood.name] for name, score in rivals.items()
        },
        settings=settings | {"direct layer": fitted.has_direct_layer},
        blocks=dict(fit_report.blocks) if fit_report else {},
        held_out=dict(fit_report.held_out) if fit_report else {},
    )
