"""Switches off each heuristic in turn, and scores the default estimators on validation rows."""

import contextlib
import warnings
from itertools import product
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from datasets import SMALL_UCI, Split
from harness import Benchmark, Scores, class_scores
from messy import DAMAGE, SETS, TINY
from tables import AMOUNTS, CLASSES, as_numbers, load_table

import sksva

FEW = [f"{n} rows: {name}: {draw}" for draw, n, name in product(range(2), TINY, SETS)]
UCI = [f"clean: {name}: {split}" for split, name in product(range(2), SMALL_UCI)]
UCI += ["clean: kin8nm: 0", "clean: power: 0"]
MESSY = [f"{damage}: concrete: 0" for damage in ("exponentiated", "wild cells", "outliers")]
NOISY = [f"noise columns: {name}: {split}" for split, name in product(range(2), SETS)]
TABLES = [f"table: {name}: 0" for name in AMOUNTS | CLASSES]
SOME = ("ames", "deliveries", "diamonds", "sacramento", "storms", "churn", "credit")
MANY = [*UCI[:5], *MESSY, *(f"table: {name}: 0" for name in SOME)]
PILOTED = NOISY + MANY[-7:]
MIDDLING = [f"{n} rows: kin8nm: {draw}" for n, draw in product((400, 900), range(3))]
WEAK = [f"weak columns: {shape}: 0" for shape in ("400 by 40", "2000 by 60", "3000 by 150")]
TOGETHER = [f"together: {name}: {draw}" for name, draw in product(("flags", "signs"), range(2))]
HEAVY = [f"heavy weights: {name}: 0" for name in ("concrete", "kin8nm")]


class Switch(NamedTuple):
    """The private names to replace, and the cases on which that can make a difference."""

    patches: dict[str, Any]
    cases: list[str]


LANGEVIN = {
    "hot warm-up": Switch({"_mcmc.method.MELTING_HEAT": 1.0}, MANY + MIDDLING),
    "cooling": Switch({"_mcmc.method.COOLED": (1.0, 1.0, 1.0)}, MANY[-7:]),
    "cooling for separable classes": Switch({"_mcmc.method.COLDEST": 1.0}, ["table: leaves: 0"]),
    "limit on the start": Switch({"_mcmc.method.START_PASSES": 1e9}, MIDDLING + UCI[:5]),
    "firmer start after memorising": Switch({"_mcmc.method.FIRMER_STARTS": ()}, WEAK),
    "limit on batch heat": Switch(
        {"_mcmc.adaptation.NATS_PER_ROW": 1e9, "_mcmc.adaptation.NATS_PER_WEIGHT": 1e9},
        MANY + FEW + HEAVY,
    ),
    "limit on diffusion": Switch({"_mcmc.adaptation.MAX_DIFFUSION": 1e9}, MANY + FEW),
    "limit on the prior's width": Switch({"_mcmc.prior.WIDEST": 1e9}, MANY + FEW + HEAVY),
    "Student-t draws": Switch(
        {"_predictive.continuous.ContinuousMixture._for_draws": None}, MANY + FEW
    ),
    "smaller batches on few rows": Switch({"_mcmc.moves.SMALL_BATCH": 128}, UCI[:10] + FEW),
    "few rows: smaller weights": Switch({"_mcmc.prior.SCARCE_GAIN": 6.0}, FEW),
    "few rows: noise kept up": Switch({"_mcmc.prior.NOISE_PULL": 0.0}, FEW),
    "few rows: leave-one-out error": Switch(
        {"_mcmc.prior.leave_one_out_error": lambda *_: 1.0}, FEW
    ),
    "few rows: constant noise": Switch({"_mcmc.prior.SCARCE_STIFFNESS": 0.0}, FEW),
    "few rows: firm precisions": Switch({"_mcmc.prior.FIRM_ROWS": 0}, FEW),
    "few rows: two layers": Switch({"_mcmc.method.automatic_widths": lambda _: (24, 24, 24)}, FEW),
}
CALIBRATION = {
    "unsure scale": Switch({"_predictive.continuous.UNSURE_SCALE": 0.0}, FEW + UCI[:10]),
    "constant share": Switch({"_predictive.continuous.FEW_ROWS": 1e-9}, FEW),
}
PBP = CALIBRATION | {
    "ensemble's narrowing": Switch(
        {"_adf.method.for_ensemble": lambda _, __, values, ___: values},
        FEW + UCI + MESSY + TABLES[:12],
    ),
    "choice of passes": Switch({"_adf.method.FEW_ROWS": 0, "_adf.method.FEW_PER_INPUT": 0}, WEAK),
    "contrasts": Switch({"_columns.contrasts.LEAST_SHARE": np.inf}, ["clean: naval: 0"]),
    "wait before learning priors": Switch({"_adf.members.FREE_PASSES": 0.0}, TOGETHER),
    "ramps": Switch({"_estimator.preparing.MIN_RAMP_ROWS": np.inf}, TABLES),
    "pilot: restoring by trees": Switch({"_estimator.advice.USEFUL": np.inf}, PILOTED),
    "pilot": Switch({"_relevance.MIN_COLUMNS": np.inf}, PILOTED),
    "pilot: rounds of ranking": Switch({"_relevance.N_ROUNDS": 1}, PILOTED),
    "pilot: confirming by shuffles": Switch({"_relevance.MAX_CONFIRMED": 0}, PILOTED),
    "pilot: restoring": Switch({"_relevance._troubling": lambda *_: 0.0}, PILOTED),
    "pilot: backgrounds": Switch({"_relevance.BACKGROUNDS": ()}, PILOTED),
    "pilot: least gain": Switch({"_relevance.MIN_GAIN": 0.0}, PILOTED),
}
GROWN = CALIBRATION | {
    "trial for overfit": Switch({"_backprop.method.OVERFIT": np.inf}, WEAK),
    "fading charge": Switch({"_backprop.training.CHARGING": (-2.0, -1.0)}, TOGETHER),
}
SWITCHES = {"LangevinMLP": LANGEVIN, "PBP": PBP, "GrowingMLP": GROWN}


def rows(benchmark: Benchmark, case: str) -> Split:
    """Return a case's training and validation rows."""
    kind, name, split = case.split(": ")
    if kind == "table":
        return as_numbers(load_table(name, validation=True))
    rng = np.random.default_rng(int(split))
    if kind == "weak columns":  # a line through all of them explains half of the variance
        n_rows, n_columns = map(int, name.split(" by "))
        X = rng.normal(size=(n_rows + 1000, n_columns))
        y = X @ rng.normal(0, n_columns**-0.5, n_columns) + rng.normal(size=len(X))
        return Split(X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])
    if kind == "together":  # the class is the sign of a product of three columns
        X = rng.normal(size=(2000, 8))
        y = (X[:, :3].prod(axis=1) + rng.normal(0, 0.01, 2000) > 0).astype(str)
        X = np.sign(X) if name == "flags" else X
        return Split(X[:800], X[800:], y[:800], y[800:])
    data = benchmark.load(name, int(split))
    if not kind.endswith("rows"):
        return DAMAGE.get(kind, DAMAGE["clean"])(data, rng)
    chosen = rng.choice(len(data.y), int(kind.split()[0]), replace=False)
    return Split(data.X[chosen], data.X_test[:300], data.y[chosen], data.y_test[:300])


def run(benchmark: Benchmark, family: str, case: str, patches: dict[str, Any], seed: int) -> Scores:
    """Fit with some names replaced."""
    data = rows(benchmark, case)
    task = "Classifier" if data.y.dtype.kind == "U" else "Regressor"
    settings = {"likelihood": "student_t"} if case.startswith("outliers") else {}
    model = getattr(sksva, family + task)(random_state=seed, **settings)
    with contextlib.ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for name, value in patches.items():
            stack.enter_context(mock.patch(f"sksva.{name}", value))
        try:
            model.fit(data.X, data.y, 100 if case.startswith("heavy") else None)
        except ValueError as error:
            return {"error": str(error)}
    if task == "Classifier":
        seen = np.isin(data.y_test, model.classes_)
        known = data._replace(X_test=data.X_test[seen], y_test=data.y_test[seen])
        return {"nll": class_scores(model, known)["log_loss"]}
    dist, y = model.predict_dist(data.X_test), data.y_test
    gaps = y[:, None] - dist.sample(400, 0)
    return {
        "nll": float(-dist.log_prob(y).mean()),
        "crps": float(np.mean(np.abs(gaps) - np.abs(gaps - np.roll(gaps, 1, axis=1)) / 2)),
        "rmse": float(np.sqrt(np.mean((dist.mean() - y) ** 2))),
        "bias": float(abs(np.mean(dist.mean() - y)) / y.std()),
        "coverage": float(np.mean(np.abs(dist.cdf(y) - 0.5) <= 0.45)),
    }


def report(benchmark: Benchmark) -> None:
    """Print what each switch changes, over the cases that it was tried on."""
    results = benchmark.frame().set_index(["model", "set"])
    lines = {}
    for label in results.index.unique("model"):
        family, _, name = label.partition(" without ")
        if not name:
            continue
        off = results.loc[label]
        on = results.loc[family].reindex(off.index)
        for group, chosen in off.groupby(off.index.isin(FEW)):
            base = on.loc[chosen.index]
            lines[family, name, "few" if group else "many"] = {
                "fits": len(chosen),
                "NLL rise": (chosen.nll - base.nll).mean(),
                "largest": (chosen.nll - base.nll).max(),
                "CRPS ratio": np.exp(np.log(chosen.crps / base.crps).mean()),
                "RMSE ratio": np.exp(np.log(chosen.rmse / base.rmse).mean()),
                "bias rise": (chosen.bias - base.bias).mean(),
                "coverage rise": (chosen.coverage - base.coverage).mean(),
            }
    table = pd.DataFrame.from_dict(lines, orient="index").rename_axis(["family", "without", "rows"])
    benchmark.publish("ablation", table.round(3))


def main() -> None:
    """Measure, then report. Another seed shows how much of a change is chance."""
    benchmark = Benchmark("ablation", __doc__)
    benchmark.options.validation = True
    for family, switches in SWITCHES.items():
        cases = list(dict.fromkeys(case for switch in switches.values() for case in switch.cases))
        for label, seed in ((family, 0), (f"{family} without its seed", 1)):
            for case in cases:
                benchmark.measure(case, 0, label, run, benchmark, family, case, {}, seed)
        for name, (patches, cases) in switches.items():
            for case in cases:
                label = f"{family} without {name}"
                benchmark.measure(case, 0, label, run, benchmark, family, case, patches, 0)
    report(benchmark)


if __name__ == "__main__":
    main()
