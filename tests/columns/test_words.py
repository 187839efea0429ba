"""Free text: what is taken for it, what it is worth, and what a model keeps of it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from support import HEADLINE, coverage, quick

import sksva
from sksva._columns import prose
from sksva._columns.cells import Cells

RNG = np.random.default_rng(0)
SCRIPTS = {
    "Latin": ("abcdefghiklmnoprstu", " "),
    "Cyrillic": ("абвгдежзиклмнопрсту", " "),
    "Devanagari": (["कि", "मा", "रु", "ते", "नो", "सं", "पी", "ला"], " "),
    "Han": ([chr(0x4E00 + n) for n in range(300)], ""),
    "tags": ("ABCDEFGH", "|"),
}


def remarks(n, script="Latin", length=8):
    """Return texts, and the sum of their words' effects."""
    rng, (letters, space) = np.random.default_rng(0), SCRIPTS[script]
    words = np.array(["".join(rng.choice(list(letters), 5 if space else 2)) for _ in range(80)])
    chosen = rng.integers(80, size=(n, length))
    return [space.join(row) for row in words[chosen]], rng.normal(size=80)[chosen].sum(axis=1)


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_alone_is_as_good_as_tf_idf(script):
    texts, effect = remarks(1600, script)
    X, y = (
        pd.DataFrame({"remark": texts}),
        effect + np.random.default_rng(1).logistic(size=1600) > 0,
    )
    terms = {"analyzer": "char"} if script == "Han" else {"token_pattern": r"[^ |]+"}
    peer = make_pipeline(TfidfVectorizer(**terms), LogisticRegression()).fit(texts[:800], y[:800])
    ours = quick(sksva.PBPClassifier).fit(X[:800], y[:800]).predict_proba(X[800:])[:, 1]
    wanted = roc_auc_score(y[800:], peer.predict_proba(texts[800:])[:, 1])
    assert roc_auc_score(y[800:], ours) > wanted - 0.02


@pytest.mark.parametrize("kind", HEADLINE)
def test_text_beside_a_number_beats_either_and_covers(kind):
    (texts, effect), rng = remarks(1200), np.random.default_rng(1)
    X = pd.DataFrame({"remark": texts, "x": rng.normal(size=1200)})
    y = effect + 3 * X.x + rng.normal(size=1200)
    model = quick(kind, likelihood="gaussian").fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.85  # each alone explains at most half
    assert 0.85 < coverage(model, X[700:], y[700:]) < 0.97
    assert model.feature_relevance_.tolist() == [1, 1]


def test_case_accents_gaps_and_the_frame_s_library_change_nothing_and_no_word_is_kept():
    texts, y = remarks(200)
    texts = [f"café {text}" for text in texts]
    model = quick(sksva.PBPRegressor).fit(pd.DataFrame({"remark": [None, *texts[1:]]}), y)
    expected = model.predict(pd.DataFrame({"remark": [None, *texts[:5]]}))
    shouted = [None, *(text.upper().replace("É", "E\u0301") for text in texts[:5])]
    assert_allclose(model.predict(frame := pl.DataFrame({"remark": shouted})), expected)
    assert_allclose(model.predict(frame[1:2]), expected[1], rtol=1e-5)
    assert_allclose(model.to_torch()(model.to_tensor(frame)), expected, rtol=1e-3)
    assert not any(word.encode() in pickle.dumps(model) for word in texts[0].split())


def test_a_stream_goes_on_learning_words():
    texts, y = remarks(1300)
    X, model = pd.DataFrame({"remark": texts}), quick(sksva.PBPRegressor)
    scores = [
        model.partial_fit(X.iloc[rows], y[rows]).score(X[1000:], y[1000:])
        for rows in np.split(np.arange(1000), 10)
    ]
    assert scores[-1] > max(scores[0], 0.7)


DAYS = pd.date_range("2020", periods=300, freq="31h")
NAMES = ["".join(RNG.choice(list("abcdefghik"), 6)) for _ in range(40)]


@pytest.mark.parametrize(
    "cells",
    [
        *(
            DAYS.strftime(f)
            for f in ("%d-%b-%y", "%A, %d %B %Y", "%B %d, %Y at %I:%M %p", "%a %b %d")
        ),
        [f"{n / 7:.1f} square metres" for n in range(300)],
        [f"customer number {n}" for n in range(300)],
        [f"{a}.{b}@example.org" for a, b in RNG.choice(NAMES, (300, 2))],
        [f"https://example.org/{a}/{b}" for a, b in RNG.choice(NAMES, (300, 2))],
        [f"{a} {b}" for a, b in RNG.choice(NAMES, (300, 2))],
    ],
    ids=lambda cells: cells[0],
)
def test_identifiers_dates_and_amounts_still_get_their_message(cells):
    with pytest.warns(UserWarning, match="Column 'c' is read as"):
        quick(sksva.PBPRegressor).fit(
            pd.DataFrame({"c": cells}), np.random.default_rng(0).normal(size=300)
        )


def test_what_is_prose():
    def is_prose(cells):
        return prose.is_prose(Cells("", np.array(cells, object)))

    assert is_prose([f"{n % 5} bedroom flat, {text}" for n, text in enumerate(remarks(99)[0])])
    assert is_prose([text.replace("|", ",") for text in remarks(99, "tags", 2)[0]])
    assert not is_prose(NAMES * 5)
    assert not is_prose(remarks(20)[0] * 9)


@pytest.mark.parametrize("chosen", [["remark"], [0], [True, False], np.array([0])])
def test_columns_are_chosen_by_name_position_or_flag(chosen):
    texts, y = remarks(30)
    X = pd.DataFrame({"remark": texts, "x": y})
    assert list(quick(sksva.PBPRegressor, text_features=chosen).fit(X, y)._schema.texts) == [0]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"text_features": ["note"]}, "text_features has 'note', which is no name"),
        ({"text_features": ["x"]}, "'x' is in text_features, but each cell is a number"),
        ({"text_features": [0], "categorical_features": [0]}, "'remark' is in both"),
        ({}, "'remark' has .* at row 3, which is longer than the limit of 100,000"),
    ],
)
def test_errors_name_the_cause(parameters, message):
    texts, y = remarks(60)
    texts[3] *= 3000
    with pytest.raises(ValueError, match=message):
        quick(sksva.PBPRegressor, **parameters).fit(pd.DataFrame({"remark": texts, "x": y}), y)


def test_a_long_template_hides_no_word():
    words = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (400, 5))
    template = "This message and its attachments are confidential. " * 6
    X = pd.DataFrame({"note": [template + " ".join(3 * w for w in own) for own in words.tolist()]})
    y = (words == "a").any(axis=1)
    assert quick(sksva.PBPClassifier).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series])
def test_a_bare_column_of_text_is_refused_with_the_remedy(kind):
    with pytest.raises(ValueError, match="one column of text"):
        sksva.PBPClassifier().fit(kind(["so good", "so bad"] * 10), [0, 1] * 10)
