"""Turns the pickled state of each format into that of the next.

A migration reads and writes plain data only, so that it holds however the code changes.
"""

import datetime
import re
import zoneinfo
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from .._columns.clocks import Clock
from .._columns.levels import key, plain, without_unit
from .._model.storage import KIND
from . import retired, stemmed_words  # noqa: F401

State = dict[str, Any]


def from_1(state: State) -> State:
    """Format 1 had no dropped columns, no stiff fences and no smallest sparse values."""
    if "_model" not in state:
        return state
    old = state["_model"]
    scaler = old["scaler"] | {"kept": None}
    if (warp := scaler["warp"]) is not None:
        scaler["warp"] = warp | {"stiffness": np.ones_like(warp["fence"])}
    new = old | {"scaler": scaler}
    if "stream" in new:
        new["stream"] = stream = dict(new["stream"])
        for name in stream.keys() & {"features", "targets"}:
            moments = stream[name]["moments"] | {"smallest": float("inf")}
            stream[name] = stream[name] | {"moments": moments}
    return state | {"_model": new}


def _tagged(kind: str, fields: State | None) -> State | None:
    return None if fields is None else {KIND: kind} | fields


def _tracker(old: State | None) -> State | None:
    return old and _tagged("tracker", old | {"moments": _tagged("moments", old["moments"])})


def _encoder(old: State) -> State | None:
    scaler = old["scaler"]
    numbers = {
        "center": scaler["center"],
        "scale": scaler["scale"],
        "varies": 1.0 * (scaler["relevance"] > 0),
        "scaling": old["structure"]["scaling"][0],
        "centred": old["centred"],
        "warp": _tagged("warp", scaler["warp"]),
        "tracker": _tracker(old.get("stream", {}).get("features")),
    }
    muting = np.where(scaler["relevance"] > 0, scaler["relevance"], 1.0)
    muted = scaler["kept"] is not None or (muting != 1).any()
    columns = (_tagged("numbers", numbers),)
    return _tagged(
        "encoder", {"columns": columns, "muting": muting if muted else None, "kept": scaler["kept"]}
    )


def _unpadded(flat: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """Format 2 padded a filter's hidden layers to eight lanes, and transposed all but the first."""
    layers, start = [], 0
    for number, (fan_in, width) in enumerate(pairwise(sizes)):
        lines, length = (width, fan_in) if number else (fan_in + 1, width)
        stop = start + lines * (length // 8 + 1) * 8
        block = flat[:, start:stop].reshape(len(flat), lines, -1)
        block = block.swapaxes(1, 2) if number else block
        layers.append(block[:, : fan_in + 1, :width].reshape(len(flat), -1))
        start = stop
    return np.hstack(layers)


def _posterior(old: State, likelihood: State | None, solver: str) -> State | None:
    if "members" in old:
        layout, members = old["layout"], old["members"]
        fields = {
            name: _unpadded(members[name], layout["sizes"]) for name in ("means", "variances")
        }
        fields |= {"noise": members["noise"], "rows_seen": old["rows_seen"]}
        return _tagged(
            "filters",
            {"layout": _tagged("filter layout", layout), "likelihood": likelihood} | fields,
        )
    network = _tagged("architecture", old["architecture"])
    if "draws" in old:
        return _tagged("draws", {"network": network, "draws": old["draws"]})
    laplace = dict(old["laplace"] or {})
    laplace["curvature"] = _tagged("curvature", laplace.get("curvature"))
    parts = {
        "network": network,
        "likelihood": likelihood,
        "weights": old["weights"],
        "solver": solver,
    }
    return _tagged("laplace", parts | old["optimiser"] | laplace)


def _stream(old: State | None) -> State | None:
    return old and {
        KIND: "stream",
        "rows": old["rows"],
        "weight": old["features"]["moments"]["count"],
        "settled": old["settled"],
        "targets": _tracker(old.get("targets")),
        "units": _tagged("target scaler", old.get("units")),
    }


def from_2(state: State) -> State:
    """Format 2 kept all fitted state in one dict, and had no ``categorical_features``."""
    state = state | {"categorical_features": "from_dtype"}
    if (old := state.pop("_model", None)) is None:
        return state
    likelihood = _tagged(old["likelihood"]["name"], {"constants": old["likelihood"]["constants"]})
    fitted = {
        "encoder": _encoder(old),
        "posterior": _posterior(old, likelihood, state.get("solver", "")),
        "likelihood": likelihood,
        "calibration": _tagged("calibration", {"corrections": old["calibration"]}),
        "targets": _tagged("target scaler", old["targets"]),
        "structure": old["structure"],
        "split_seed": old["split_seed"],
        "stream": _stream(old.get("stream")),
    }
    return state | {"_fitted": _tagged("fitted", fitted)}


def _clock(name: str) -> State | None:
    """Return the table of a zone that was known by its name, or by an offset such as UTC+02:00."""
    zone: datetime.tzinfo
    if offset := re.fullmatch(r"(?:UTC)?([-+]\d\d:\d\d)", name):
        zone = datetime.datetime.strptime(offset[1], "%z").tzinfo or datetime.UTC
    else:
        zone = datetime.UTC if name == "UTC" else zoneinfo.ZoneInfo(name)
    clock = Clock.of(zone)
    return _tagged("clock", {"name": name, "changes": clock.changes, "offsets": clock.offsets})


def _hashed_field(old: State) -> State | None:
    names = [without_unit(name) for name in old["levels"]]
    fields = {
        "kind": old["kind"],
        "keys": np.array([key(name) for name in names], np.uint64),
        "spellings": np.array([key(plain(name)) for name in names], np.uint64),
        "rare": np.zeros(0, np.int32),
        "clock": old["zone"] and _clock(old["zone"]),
        "on_clock": True,
    }
    return _tagged("field", fields)


def _member_as_linear(old: State, units: np.ndarray, point: np.ndarray, prior: np.ndarray) -> State:
    """Return the weights of one member of an exact last layer, which its rows stood for."""
    (gain, share, noise), factors, n_units = point, old["factors"], units.shape[1]
    directions, phases, inputs = (
        gain * factors[:, None] * units[1:],
        gain * units[0],
        np.arange(len(factors)),
    )
    sizes = np.r_[1, (1 - share) ** 0.5 * factors, np.full(n_units, (share / n_units) ** 0.5)]
    features = np.column_stack(
        [np.ones(len(old["X"])), old["X"], np.tanh(old["X"] @ directions + phases)]
    )
    root = np.sqrt(old["weight"], dtype=np.float64)[:, None]
    left, values, axes = np.linalg.svd(features * sizes * root, False)
    along = (values / (values**2 + noise))[:, None] * (left.T @ (old["targets"] * root))
    shrunk = np.eye(len(sizes)) + axes.T * (np.sqrt(noise / (values**2 + noise)) - 1) @ axes
    smooth = {"positions": inputs, "directions": directions, "phases": phases, "periodic": False}
    return {
        KIND: "linear",
        "blocks": (_tagged("line", {"positions": inputs}), _tagged("smooth", smooth)),
        "weights": sizes[:, None] * (axes.T @ along),
        "root": sizes[:, None] * shrunk * prior.mean() ** 0.5,
        "spreads": prior / prior.mean(),
        "noise": np.log(noise * prior) / 2,
    }


def _without_rows(fitted: State) -> State:
    """Turn an exact last layer into a direct layer, beside filters that have yet to learn."""
    old, state = fitted["posterior"], np.random.RandomState(0)
    (n_rows, n_inputs), n_targets = old["X"].shape, old["variances"].shape[1]
    units, sizes = state.standard_normal((n_inputs + 1, 512)), (n_inputs, 31, 31, n_targets)
    linear = map(_member_as_linear, repeat(old), repeat(units), old["points"], old["variances"])
    shape = len(old["points"]), sum((fan_in + 1) * width for fan_in, width in pairwise(sizes))
    noise, count = old["points"][:, 2:] * old["variances"], n_rows / 2 + 2
    filters = {
        "layout": _tagged("filter layout", {"sizes": sizes, "input_gain": (n_inputs + 1) ** -0.5}),
        "likelihood": fitted["likelihood"],
        "means": state.standard_normal(shape).astype(np.float32),
        "variances": np.full(shape, 1.2, np.float32),
        "noise": np.stack([0 * noise + count + 1, noise * count], axis=-1),
        "rows_seen": n_rows,
    }
    layer = _tagged("direct layer", {"linear": tuple(linear), "share": 1.0})
    return fitted | {"posterior": _tagged("filters", filters), "layer": layer}


def from_3(state: State) -> State:
    """Format 3 kept levels' text and a few-row model's rows, and read zoned times on the clock."""
    state = {"cv": "auto", "direct_layer": "auto"} | state
    state |= {"text_features": "auto", "monotonic_cst": None} | (
        {"n_outputs_": 1} if "classes_" in state else {}
    )
    if (schema := state.get("_schema")) is not None:
        state["_schema"] = schema | {"fields": tuple(map(_hashed_field, schema["fields"]))}
    if (fitted := state.get("_fitted")) is None:
        return state
    columns = tuple(
        old | {"clocks": (None,) * len(set(old["positions"]))} if old[KIND] == "cycles" else old
        for old in fitted["encoder"]["columns"]
    )
    fitted = fitted | {"encoder": fitted["encoder"] | {"columns": columns}}
    fitted["structure"] = fitted["structure"] | {"monotonic_cst": [None]}
    if (anchor := fitted.get("anchor")) is not None:
        fitted["anchor"] = anchor | {"errors": np.ones((1, 1))}
    if "classes_" in state and (old := fitted["calibration"]["corrections"]) is not None:
        fitted["calibration"] = fitted["calibration"] | {
            "corrections": np.stack([0 * old + 1, old])
        }
    is_exact = fitted["posterior"][KIND] == "exact last layer"
    return state | {"_fitted": _without_rows(fitted) if is_exact else fitted}


def _retagged(old: State, flag: str, value: bool, kind: str) -> State:
    """Drop a flag. State that had a given value there becomes another kind."""
    new = {name: value for name, value in old.items() if name != flag}
    return new | {KIND: kind} if old.get(flag, not value) == value else new


def _with_tanh_units(linear: State) -> State:
    blocks = (_retagged(old, "periodic", False, "tanh units") for old in linear["blocks"])
    return linear | {"blocks": tuple(blocks)}


def _direct_terms(layer: State, n_targets: int) -> list[State | None]:
    terms = [
        old | {"seed": seed, "key": old["key"] | {"is_level": len(old["key"]["positions"]) == 1}}
        for seed, old in enumerate(layer.get("levels", ()))
    ]
    linear = tuple(map(_with_tanh_units, layer["linear"]))
    terms.append(_tagged("dense", {"linear": linear, "share": layer["share"]}))
    slopes, shift = layer.get("slopes"), layer.get("shift", 0.0) + np.zeros(n_targets)
    line = {"shift": shift, "slopes": np.zeros((1, n_targets)) if slopes is None else slopes}
    copies = layer.get("copies") and _tagged("copies", {"rows": layer["copies"]})
    if cells := layer.get("cells"):
        cells = {name: cells[name] for name in (KIND, "grids", "table", "unit", "limit")}
    return [*terms, _tagged("residual line", line), cells, copies]


def _with_two_beliefs(old: State) -> State:
    """Give each series an origin, a scale, and a belief in a change that is ruled out."""
    new, count = _retagged(old, "monthly", True, "monthly states"), len(old["means"])
    origin = new.pop("origin")
    return new | {
        "origins": np.full(count, origin),
        "scales": np.ones((count, 3)),
        "means": np.stack([old["means"]] * 2, axis=1),
        "covariances": np.stack([old["covariances"]] * 2, axis=1),
        "log_odds": np.full(count, -np.inf),
        "was_outlying": np.zeros(count, bool),
    }


def _first_forecast(old: State) -> State:
    new: State = old | {KIND: "first forecast", "common": _with_two_beliefs(old["common"])}
    position, keys, states = new.pop("by"), new.pop("series"), new.pop("own")
    if states is None:
        return new
    key = {"positions": np.array([position]), "center": np.zeros(1), "scale": np.ones(1)}
    tagged = _tagged("key", key | {"direction": np.ones(1), "is_level": True})
    series = {"key": tagged, "keys": keys, "states": _with_two_beliefs(states)}
    return new | {"series": _tagged("series", series)}


RENAMED_IN_5 = {
    "account": "fit_report",
    "doubt": "variance_factor",
    "present": "date_range",
    "presents": "date_ranges",
}


def _renamed(value: Any) -> Any:
    """Return some state with the names that format 5 gives its fields."""
    if isinstance(value, dict) and KIND in value:
        return {RENAMED_IN_5.get(name, name): _renamed(item) for name, item in value.items()}
    return tuple(map(_renamed, value)) if isinstance(value, tuple) else value


def from_4(state: State) -> State:
    """Format 4 had a field for each kind of term, and flags for what format 3 had left."""
    state = {"series": "auto", "effort": 1.0, "max_time": None, **state}
    if "image_shape" in state:
        state["max_shift"] = 0
    if (schema := state.get("_schema")) is not None:
        fields = (_retagged(old, "on_clock", True, "wall-clock field") for old in schema["fields"])
        state = state | {"_schema": schema | {"fields": tuple(fields)}}
    if state.get("_fitted") is None:
        return state
    fitted = _renamed(state["_fitted"])
    fitted["structure"] = fitted["structure"] | {"series": ["auto"]}
    layer, forecasts = fitted.pop("layer", None), fitted.pop("forecasts", ())
    terms = _direct_terms(layer, layer["linear"][0]["weights"].shape[1]) if layer else []
    beyond, corrections = layer and layer.get("extrapolation"), fitted["calibration"]["corrections"]
    factor = 1.0 if beyond or corrections is None else corrections[0]
    forecasts = [_first_forecast(forecast) | {"factor": factor} for forecast in forecasts]
    terms += [fitted.pop("monotone", None), *forecasts, beyond or _tagged("unknown slopes", {})]
    return state | {"_fitted": fitted | {"terms": tuple(filter(None, terms))}}
