"""Free text: what is taken for it, what it is worth, and what a model keeps of it."""

import pickle
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from support import HEADLINE, coverage, quick

import sksva
from sksva._columns import prose
from sksva._columns.cells import Cells
from sksva._columns.vocabulary import terms_of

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


def parcels(n):
    rng = np.random.default_rng(0)
    words = rng.choice(["late", "parcel", "came", "broken", "fine", "today", "box", "was"], (n, 6))
    return words, 3.0 * (words == "broken").any(axis=1) + rng.normal(0, 0.3, n)


def as_notes(words):
    return pd.DataFrame({"note": list(map(" ".join, words))})


@pytest.mark.parametrize("kind", HEADLINE)
def test_a_gap_or_unseen_words_widen_the_interval_as_far_as_the_column_matters(kind):
    (words, y), x = parcels(1200), np.random.default_rng(1).normal(size=1200)
    X = as_notes(words).assign(x=x)
    used, idle = (quick(kind).fit(X[:800], own[:800]) for own in (y, x + y[::-1] / 5))
    new, usual = X[800:], used.predict_std(X[800:]).mean()
    for note in (None, "", "?", "quux zyzzy", "посылка опоздала"):
        assert coverage(used, new.assign(note=note), y[800:]) > 0.8
        assert idle.predict_std(new.assign(note=note)).mean() < 1.2 * idle.predict_std(new).mean()
    stds = [used.predict_std(new.assign(note=new.note + " quux" * n)).mean() for n in (1, 6, 60)]
    assert usual < stds[0] < stds[1] < stds[2]
    assert used.score(new.assign(note=new.note + " quux"), y[800:]) > 0.7
    rows = new[:4].assign(note=[None, "broken quux", "late", "quux " * 6])
    served = used.to_torch(return_std=True)(used.to_tensor(rows))[1]
    assert_allclose(served.detach(), used.predict_std(rows), rtol=1e-3)
    assert 3 < used.predict_novelty(rows)[3] < 30


@pytest.mark.parametrize("how", ["a long stream", "some foreign texts"])
def test_unseen_words_are_covered_after(how):
    (words, y), stds = parcels(3400), []
    X, rng = as_notes(words), np.random.default_rng(0)
    for seed in range(3):
        model = quick(sksva.PBPRegressor, random_state=seed)
        if how == "a long stream":
            for rows in np.split(np.arange(3000), 30):
                model.partial_fit(X.iloc[rows], y[rows])
        else:
            foreign = rng.integers(0x430, 0x44F, (40, 9))
            X.loc[:39, "note"] = ["".join(map(chr, letters)) for letters in foreign]
            model.fit(X[:800], y[:800])
        stds.append(model.predict_std(X[3000:].assign(note="quux zyzzy")).mean())
    assert np.mean(stds) == pytest.approx(y.std(), rel=0.3)


def test_blanks_that_training_had_keep_their_meaning():
    words, y = parcels(900)
    X, is_blank = as_notes(words), np.arange(900) % 3 == 0
    X.loc[is_blank, "note"], y[is_blank] = None, -2 + y[is_blank] % 3 / 10
    model = quick(sksva.PBPRegressor).fit(X, y)
    mean, std = model.predict(pd.DataFrame({"note": [None, "quux"]}), return_std=True)
    assert mean[0] == pytest.approx(-1.85, abs=0.3)
    assert std[0] < 0.6 < 1 < std[1]


@pytest.mark.parametrize("letters", ["abdefgiklmnoprstuz", [chr(0x0E01 + n) for n in range(20)]])
def test_parts_of_words_are_as_good_as_character_n_grams(letters):
    rng = np.random.default_rng(0)
    heads, tails = (
        np.array(list(map("".join, rng.choice(list(letters), (count, 5))))) for count in (60, 12)
    )
    kind = rng.integers(12, size=1200)
    texts = ["".join(rng.choice(heads, 2)) + tails[number] for number in kind]
    X, y = pd.DataFrame({"name": texts}), rng.normal(size=12)[kind] + rng.normal(0, 0.3, 1200)
    peer = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), Ridge())
    wanted = peer.fit(texts[:800], y[:800]).score(texts[800:], y[800:])
    model = quick(sksva.PBPRegressor, text_features=["name"]).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > wanted - 0.05


@given(st.lists(st.text("abc é京都", max_size=12), min_size=1, max_size=6))
def test_texts_share_a_bucket_for_each_term_that_they_share(texts):
    def counted(text):
        words = prose.words_of(text) + prose.unspaced_runs(text)
        terms = Counter(("word", word) for word in words)
        for word, size in product(words, (3, 4)):
            for start in range(len(word) + 3 - size):
                terms[f" {word} "[start : start + size]] += 0.5
        for pair in pairwise(words):
            terms["pair", pair] += 0.5
        return terms

    found, bags = terms_of(texts), list(map(counted, texts))
    matrix = found.words @ found.parts + found.pairs
    products = [[sum(a[term] * b[term] for term in a) for a in bags] for b in bags]
    assert_allclose((matrix @ matrix.T).toarray(), products)


@pytest.mark.filterwarnings("error")
def test_titles_that_end_in_a_lot_s_number_are_text():
    rng = np.random.default_rng(0)
    state, item = rng.choice(["good", "worn"], 400), rng.choice(["bicycle", "lamp", "desk"], 400)
    X = pd.DataFrame(
        {"title": [f"{a} {b}, lot {n}" for n, (a, b) in enumerate(zip(state, item, strict=True))]}
    )
    y = (state == "good") + 2 * (item == "desk") + rng.normal(0, 0.2, 400)
    assert quick(sksva.PBPRegressor).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize("first", [1, 5, 30])
def test_a_stream_whose_first_batch_is_small_uses_its_text(first):
    (words, y), model = parcels(1500), quick(sksva.PBPRegressor)
    X = as_notes(words)
    for rows in np.split(np.arange(1200), range(first, 1200, 30)):
        model.partial_fit(X.iloc[rows], y[rows])
    assert model.score(X[1200:], y[1200:]) > 0.6
