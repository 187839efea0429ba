"""Pickles, and the state of the process around a fit."""

import pickle
import pickletools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from support import (
    CLASSES,
    HEADLINE,
    answers,
    data_for,
    further_answers,
    pinned,
    quick,
    stored_rows,
)
from threadpoolctl import threadpool_info, threadpool_limits

import sksva
from sksva._estimator import persistence
from sksva._model.storage import KIND, Stored

pytestmark = pytest.mark.usefixtures("light")

STORED = Path(__file__).parents[1] / "stored"


def is_plain(value):
    if isinstance(value, dict):
        return all(map(is_plain, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return type(value) in (np.ndarray, str, int, float, bool, type(None))


@pytest.mark.parametrize("kind", CLASSES)
def test_a_pickle_holds_plain_state_and_names_only_the_public_class(kind):
    model = quick(kind).fit(*data_for(kind))
    assert is_plain(model.__getstate__())
    words = [
        word for _, word, _ in pickletools.genops(pickle.dumps(model)) if isinstance(word, str)
    ]
    assert [word for word in words if word.startswith(("sksva", "torch", "sklearn"))] == ["sksva"]


@pytest.mark.parametrize("kind", CLASSES)
def test_skops_and_memory_mapped_joblib_files_load(kind, tmp_path):
    X, y = data_for(kind)
    model = quick(kind).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    loaded = [
        skops.io.loads(skops.io.dumps(model), trusted=[f"sksva.{kind.__name__}"]),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ]
    for other in loaded:
        assert_array_equal(answers(other, X), answers(model, X))
    if hasattr(model, "partial_fit"):
        for other in (model, *loaded):
            other.partial_fit(X, y)
        assert_array_equal(answers(loaded[0], X), answers(model, X))
        assert_array_equal(answers(loaded[1], X), answers(model, X))


def test_the_current_format_has_every_estimator_stored():
    cases = pickle.loads((STORED / f"format_{persistence.FORMAT_VERSION}.pickle").read_bytes())
    assert {type(case["model"]) for case in cases} == set(CLASSES)


def filled_fields(value):
    """Yield the tag and the name of each field that has a value, in some plain state."""
    if isinstance(value, tuple):
        for item in value:
            yield from filled_fields(item)
    elif isinstance(value, dict) and KIND in value:
        for name, item in value.items():
            if item is not None:
                yield value[KIND], name
                yield from filled_fields(item)


def names(kind):
    return {field.name for field in fields(kind)}


def test_every_tag_and_field_is_in_a_stored_model():
    found = set()
    for path in STORED.glob("*.pickle"):
        for case in pickle.loads(path.read_bytes()):
            found.update(filled_fields(tuple(case["model"].__getstate__().values())))
    own = {tag: kind for tag, kind in Stored._kinds.items() if kind.__module__.startswith("sksva")}
    wanted = {
        (tag, field.name)
        for tag, kind in own.items()
        for field in fields(kind)
        # A field that comes from another kind of state is wanted under that one's tag.
        if field.init and not (kind.__base__ in own.values() and field.name in names(kind.__base__))
    }
    assert own.keys() <= {tag for tag, _ in found}
    assert wanted - found == {("curvature", "full")}  # which only a fit in progress has


@pytest.mark.parametrize("path", sorted(STORED.glob("*.pickle")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:Column 'shop'")
def test_stored_models_predict_the_same_and_go_on_training(path):
    version = int(path.stem.split("_")[1])
    with np.load(path.with_suffix(".npz")) as file:
        pins = list(file.values())
    for case, pin in zip(pickle.loads(path.read_bytes()), pins, strict=True):
        model, X, y = case["model"], stored_rows(case["X"]), case["y"]
        # Processors round the float32 kernels differently. Formats 1 and 2 never use those.
        slack = 1000 if getattr(model._fitted.posterior, "single", False) else 1
        assert slack == 1 or version >= 3
        assert_allclose(pinned(model, X, y), pin, rtol=1e-7 * slack, atol=1e-8 * slack)
        assert_allclose(
            answers(model, X), case["answers"], rtol=1e-7 * slack, atol=1e-10 * slack**1.5
        )
        score = model.score(X, y)
        if hasattr(model, "partial_fit") and getattr(model, "class_weight", None) != "balanced":
            assert model.partial_fit(X, y).score(X, y) > score - 0.2
            assert not np.array_equal(answers(model, X), case["answers"])
        if hasattr(model, "warm_start"):
            passes = model.n_iter_
            assert model.set_params(warm_start=True, max_iter=2).fit(X, y).n_iter_ == passes + 2


@pytest.mark.parametrize("pins", sorted(STORED.glob("*.further.npz")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:Column", "ignore:Some predictions")
def test_stored_models_answer_strange_rows_and_draw_functions_as_they_did(pins):
    cases = pickle.loads((STORED / pins.name.replace("further.npz", "pickle")).read_bytes())
    with np.load(pins) as file:
        for case, pin in zip(cases, file.values(), strict=True):
            found = further_answers(case["model"], stored_rows(case["X"]))
            assert_allclose(found, pin, rtol=1e-3, atol=1e-4)


def test_a_newer_format_is_refused_and_an_older_one_migrated(monkeypatch):
    version, saved = (persistence.FORMAT_VERSION, pickle.dumps(sksva.PBPRegressor(forgetting=0.5)))
    monkeypatch.setattr(persistence, "FORMAT_VERSION", version + 1)
    monkeypatch.setitem(persistence.MIGRATIONS, version, lambda state: state | {"added": 1})
    assert vars(pickle.loads(saved)) == vars(sksva.PBPRegressor(forgetting=0.5)) | {"added": 1}
    newer = pickle.dumps(sksva.PBPRegressor())
    monkeypatch.undo()
    with pytest.raises(ValueError, match=r"newer sksva.*Upgrade"):
        pickle.loads(newer)


def global_state():
    threads = [pool["num_threads"] for pool in threadpool_info()]
    seeds = torch.get_rng_state().tolist(), np.random.get_state()[1:3]  # noqa: NPY002
    return repr(
        (
            seeds,
            threads,
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
        )
    )


@pytest.mark.parametrize("kind", CLASSES)
def test_global_state_is_neither_used_nor_changed(kind):
    X, y = data_for(kind)
    expected = answers(quick(kind).fit(X, y), X)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), threadpool_limits(2, "blas"):
            before = global_state()
            model = quick(kind).fit(X, y)
            unseeded = quick(kind, random_state=None).fit(X, y)
            unseeded.predict_dist(X).sample(2)
            getattr(model, "to_torch", list)()
            assert global_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert_allclose(answers(model, X), expected, atol=1e-9)
    assert not np.array_equal(answers(unseeded, X), expected)


@pytest.mark.parametrize("kind", CLASSES)
def test_an_interrupt_propagates_and_leaves_no_half_fitted_model(kind, monkeypatch):
    X, y = data_for(kind)
    fitted, fresh = quick(kind).fit(X, y), quick(kind)
    expected = answers(fitted, X)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(sksva._engines.progress._Silent, "update", interrupt)
    for model in (fitted, fresh):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[:, :2] * 5, y)
    assert_array_equal(answers(fitted, X), expected)
    with pytest.raises(NotFittedError):
        fresh.predict(X[:, :2])


@pytest.mark.parametrize("kind", CLASSES)
def test_only_verbose_shows_a_bar_and_it_changes_nothing(kind, capfd):
    X, y = data_for(kind)
    expected = answers(quick(kind).fit(X, y), X)
    assert capfd.readouterr() == ("", "")
    assert_array_equal(answers(quick(kind, verbose=1).fit(X, y), X), expected)
    assert "100%|" in capfd.readouterr().err


@pytest.mark.parametrize("kind", CLASSES)
def test_threads_can_share_a_model(kind):
    X, y = data_for(kind)
    model, parts = quick(kind).fit(X, y), np.split(X, 16)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda part: answers(model, part), parts))
    assert_array_equal(results, [answers(model, part) for part in parts])


@pytest.mark.parametrize("kind", [*HEADLINE, sksva.PBPClassifier])
@pytest.mark.slow
def test_a_million_rows_are_predicted_in_bounded_memory(kind):
    X, y = data_for(kind)
    model = quick(kind).fit(X, y)
    many, largest = np.tile(X, (12_500, 1)), [0]

    class Watcher(torch.overrides.TorchFunctionMode):  # tracemalloc cannot see tensors
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            largest[0] = max(largest[0], result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    tracemalloc.start()
    with Watcher():
        std = model.predict_std(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - std.nbytes < 100e6
    assert 8 * largest[0] < 20e6
    assert_allclose(std[-80:], model.predict_std(X))
