"""Learns the words of free text, which come before all other inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special, stats

from .._columns import prose, text
from .._columns.base import Style
from .._columns.cells import Cells
from .._columns.encoder import Encoder
from .._columns.levels import key
from .._columns.schema import Schema, columns_of
from .._columns.words import N_FOLDS, Words
from .._data.rows import chunks, spaced
from .rows import Checked

MAX_SCORES = 32  # inputs of one column
MAX_ROWS = 20_000  # of the line through the other columns
TELLING = 3.0  # standard errors by which scores must go with the target


def _wanted(rows: Checked, n_classes: int | None) -> np.ndarray:
    """Return what the words are to predict: classes' indicators, labels, or normal scores."""
    if n_classes is None:
        values = rows.typical / (1 if rows.exposure is None else rows.exposure[:, None])
        wanted = special.ndtri(stats.rankdata(values, axis=0) / (len(values) + 1))
    else:
        wanted = rows.y if n_classes == 2 else 1.0 * (rows.y == np.arange(n_classes))
    if wanted.shape[1] > MAX_SCORES:  # random halves tell them all apart
        wanted = wanted @ np.random.RandomState(0).choice([-1, 1], (wanted.shape[1], MAX_SCORES))
    return wanted - np.average(wanted, axis=0, weights=rows.weight)


def _left(wanted: np.ndarray, rows: Checked, schema: Schema) -> np.ndarray:
    """Take out a line through the other columns, whose effects would be noise to the words."""
    others = [n for n, field in enumerate(schema.fields) if not field.words]
    if not others:
        return wanted
    X, sample = rows.X[:, others], spaced(len(wanted), MAX_ROWS)
    fields, ones = Schema(tuple(schema.fields[n] for n in others)), np.ones(len(sample))
    style = Style("auto", True, 1, fields.kinds, fields.clocks)
    style = style._replace(targets=lambda: (rows.y[sample], wanted[sample, :1]))
    encoder = Encoder.fit(X[sample], ones, style)
    x = encoder.for_training(X[sample], rows.y[sample]).astype(np.float64)
    slopes = np.linalg.solve(x.T @ x + x.shape[1] * np.eye(x.shape[1]), x.T @ wanted[sample])
    parts = (
        encoder.for_training(X[chunk], rows.y[chunk]).clip(-8, 8) for chunk in chunks(X, x.shape[1])
    )
    left = wanted - np.vstack([part @ slopes for part in parts])
    return left - left.mean(axis=0)


def _tells(scores: np.ndarray, wanted: np.ndarray) -> bool:
    products = (scores * wanted).sum(axis=1)
    return bool(products.sum() > TELLING * np.linalg.norm(products))


def _texts(schema: Schema, table: Any) -> dict[int, Cells]:
    return {n: cells for n, cells in enumerate(columns_of(table)) if n in schema.texts}


def with_words(
    schema: Schema,
    table: Any,
    rows: Checked,
    n_classes: int | None,
    groups: np.ndarray | None,
    warns: bool,
) -> tuple[Schema, Checked]:
    """Return the schema with its words learned, and the rows with their scores."""
    kept, fields, X = rows.weight > 0, list(schema.fields), [rows.X[:, : len(schema.fields)]]
    used = rows.weighted()
    wanted = _left(_wanted(used, n_classes), used, schema)
    for position, cells in _texts(schema, table).items():
        present, places = np.unique(cells.distinct[1][kept], return_inverse=True)
        texts = [cells.names[n] if n >= 0 else "" for n in present.tolist()]
        alike = (key(" ".join(prose.words_of(cell))) % N_FOLDS for cell in texts)
        folds = np.fromiter(alike, np.int64)[places] if groups is None else groups[kept] % N_FOLDS
        words, scores = Words.fit(texts, places, wanted, used.weight, folds)
        if fields[position].kind == "level":
            codes, known = (
                used.X[:, position],
                np.zeros((len(fields[position].keys), scores.shape[1])),
            )
            known[codes[codes >= 0].astype(np.int64)] = scores[codes >= 0]
            words = replace(words, known=known)
        elif warns and not _tells(scores[:, :-1], wanted) and prose.may_be_names(cells):
            text.warn_of_idle_words(cells)
        fields[position] = replace(fields[position], words=words)
        X.append(np.zeros((len(kept), scores.shape[1])))
        X[-1][kept] = scores
    return replace(schema, fields=tuple(fields)), rows._replace(X=np.hstack(X))


def after_batch(schema: Schema, table: Any, rows: Checked, n_classes: int | None) -> Schema:
    """Return the schema whose words have learned from a stream's later rows, which it has read."""
    kept, fields, used = rows.weight > 0, list(schema.fields), rows.weighted()
    wanted = _left(_wanted(used, n_classes), used, schema)
    for position, cells in _texts(schema, table).items():
        texts = [cells.names[n] if n >= 0 else "" for n in cells.distinct[1][kept].tolist()]
        words = schema.texts[position].updated(texts, wanted, used.weight)
        fields[position] = replace(fields[position], words=words)
    return replace(schema, fields=tuple(fields))
