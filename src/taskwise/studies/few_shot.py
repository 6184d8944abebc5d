"""Shu's Tables 3 to 5: three learners, each with no regularizer, Tanh, L2-SP and both."""

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from taskwise.api.fitting import fit
from taskwise.api.run import Run
from taskwise.config import Config, Settings
from taskwise.data.collection import Collection
from taskwise.data.copies import without_copies
from taskwise.data.reading import read
from taskwise.data.splits import hold_out, usable
from taskwise.diagnosis.scoring import evaluate_on
from taskwise.errors import TaskwiseError, choose, quietly
from taskwise.evaluation import estimate
from taskwise.evaluation.result import shown
from taskwise.evaluation.scoring import Request
from taskwise.report.figures import dots
from taskwise.studies.base import Findings, Options, Piece, Rows, Study, curve_rows, over_seeds, pivot_summary
from taskwise.training.workspace import Workspace

_RECIPES = {"prototype": "protonet", "ridge": "metaoptnet-rr", "svm": "metaoptnet-svm"}
_REGULARIZERS = {"none": (), "Tanh": ("tanh",), "L2-SP": ("l2sp",), "Tanh+L2-SP": ("tanh", "l2sp")}
_METRICS = ["accuracy", "held_out_accuracy", "gap"]


class Table3(Options):
    """The budget and the grid of Tables 3 to 5.

    Attributes:
        steps: The number of training steps, in place of the recipe's 60,000.
        batch: The number of episodes in a step, in place of the recipe's 8.
        checks: The number of validation checks, in place of the recipe's.
        l2sp: Candidates for L2-SP's weight. If there are several, the first learner is trained with each, and
            the one that is best on the validation classes is used for all learners.
        shots: The support sizes to test at.
        episodes: The number of test episodes.
    """

    steps: PositiveInt | None = None
    batch: PositiveInt | None = None
    checks: PositiveInt | None = None
    l2sp: list[PositiveFloat] = [0.1]
    shots: list[PositiveInt] = [1, 5]
    episodes: PositiveInt = 1000


class FewShot(Study[Table3]):
    """Tables 3 and 4: training and testing on different classes of one data set."""

    schema = Table3
    budgets: ClassVar = {
        "smoke": {"seeds": 1, "steps": 2, "batch": 1, "checks": 1, "episodes": 10},
        "laptop": {"seeds": 1, "steps": 400, "batch": 2, "checks": 1, "l2sp": [0.1, 0.01, 0.001]},
        "paper": {"seeds": 1},
    }

    def pieces(self, space: Workspace) -> list[Piece]:
        request, pieces = self.request, []
        if not request.data:
            raise TaskwiseError("This study needs images to train on. Pass --data, such as --data cifar-fs.")
        learners = request.learners or list(_RECIPES)
        for name in learners:
            choose("learner", name, _RECIPES)
        for number, (data, encoder) in enumerate(product(request.data, request.encoders or ["conv4"])):
            weight = space.decided(f"l2sp{number}", partial(self._l2sp_weight, data, encoder, learners[0]))
            for cell in product(learners, _REGULARIZERS, range(self.options.seeds)):
                pieces.append(
                    Piece(
                        f"{encoder}, {cell[0]}, {cell[1]}",
                        partial(self._run_cell, data, encoder, weight, *cell),
                    )
                )
        return pieces

    def _l2sp_weight(self, data: str, encoder: str, learner: str) -> float:
        """Return the candidate L2-SP weight that gives the lowest validation error."""

        def error(weight: float) -> float:
            run = self._fit(data, encoder, weight, learner, "L2-SP", 0, Workspace())
            return float(run.history["validation_error"].min()) if len(run.history) else np.inf

        return self.options.l2sp[0] if len(self.options.l2sp) == 1 else min(self.options.l2sp, key=error)

    def _fit(
        self,
        data: str,
        encoder: str,
        weight: float,
        learner: str,
        regularizer: str,
        seed: int,
        space: Workspace,
    ) -> Run:
        options, names = self.options, _REGULARIZERS[regularizer]
        budget = {
            "training.steps": options.steps,
            "training.batch": options.batch,
            "validation.checks": options.checks,
        }
        settings: Settings = {key: value for key, value in budget.items() if value is not None}
        settings |= {"validation.calibration_episodes": 0, "validation.episodes": 2 * options.episodes}
        settings |= {"regularizers.l2sp.weight": weight} if "l2sp" in names else {}
        return fit(
            data,
            **space.as_out(),
            recipe=_RECIPES[learner],
            encoder=encoder,
            regularizer=names,
            seed=seed,
            device=str(self.request.device),
            set=settings | self.request.settings,
        )

    def _run_cell(
        self,
        data: str,
        encoder: str,
        weight: float,
        learner: str,
        regularizer: str,
        seed: int,
        space: Workspace,
    ) -> Rows:
        """Train one combination, and score it on test classes and training classes at each support size.

        The rows keep each episode's accuracy and classes in `_values` and `_units`, for paired intervals.
        """
        run = self._fit(data, encoder, weight, learner, regularizer, seed, space)
        labels: dict[str, Any] = {"method": _RECIPES[learner], "regularizer": regularizer, "seed": seed}
        labels |= {
            "data": Path(data).name,
            "encoder": encoder,
            "l2sp": weight if "L2-SP" in regularizer else 0.0,
        }
        results, seen = [], _training_classes(data, run.config)
        for shots in self.options.shots:
            scored = partial(run.evaluate, shots=shots, episodes=self.options.episodes)
            score = scored(self.request.test_data)
            values, units = score.by_episode()
            # `Run.evaluate` leaves out trained classes, and the generalisation gap needs their score.
            on_seen = Request.of(run.config, {"shots": shots}, self.options.episodes)
            training = evaluate_on([run._record.trained], seen, None, on_seen).mean
            held_out = score.mean if self.request.test_data is None else scored().mean
            figures = {
                "shots": shots,
                "accuracy": score.mean,
                "ci95": score.ci95,
                "ci95_episodes": score.ci95_episodes,
                "held_out_accuracy": held_out,
                "gap": training - held_out,
            }
            results.append(
                labels
                | figures
                | {"_values": values.tolist(), "_units": None if units is None else units.tolist()}
            )
        return {"results": results, "curves": curve_rows(labels, run.history, 1000)}

    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        rows, gains = [], []
        for (data, encoder, method), cells in results.groupby(["data", "encoder", "method"], sort=False):
            values = {
                key: np.mean(list(group["_values"]), 0)
                for key, group in cells.groupby(["regularizer", "shots"])
            }
            for regularizer in _REGULARIZERS:
                row = {"data": data, "encoder": encoder, "method": method, "regularizer": regularizer}
                for shots, group in cells.groupby("shots"):
                    units = None if group["_units"].iloc[0] is None else np.array(group["_units"].iloc[0])
                    score, gain = (
                        estimate(values[regularizer, shots] - base, units)
                        for base in (0, values["none", shots])
                    )
                    row[f"{shots}-shot"] = shown("accuracy", score.mean, score.ci95_episodes)
                    row[f"{shots}-shot gain"] = (
                        "" if regularizer == "none" else f"{100 * gain.mean:+.1f} ± {100 * gain.ci95:.1f}"
                    )
                    if regularizer != "none":
                        gains.append((shots, f"{method}, {regularizer}", 100 * gain.mean, 100 * gain.ci95))
                rows.append(row)
        options, table = self.options, pd.DataFrame(gains, columns=["shots", "name", "mean", "ci95"])
        budget = (
            "The recipes' full budget"
            if options.steps is None
            else f"Reduced budget: {options.steps:,} steps of {options.batch} episodes"
        )
        return Findings(
            f"{budget}, {options.seeds} seed(s), L2-SP weight {results['l2sp'].max():g}. Tested on "
            f"{options.episodes:,} episodes of {self.request.test_data or 'the held-out classes'}. An "
            "accuracy's interval is over episodes, as in the paper. A gain is paired, and its interval "
            "counts classes, but not training seeds. The gap is the accuracy on the training classes less "
            "that on the held-out ones.",
            {"Five-way accuracy": pd.DataFrame(rows), "Over seeds, in points": _changes_by_seed(results)},
            {
                f"Gain at {shots} shots": dots(
                    list(group["name"]),
                    list(group["mean"]),
                    list(group["ci95"]),
                    "points over no regularizer",
                )
                for shots, group in table.groupby("shots")
            },
        )


def _training_classes(path: str, config: Config) -> Collection:
    """Return the examples of the classes that a run with these settings was trained on."""
    with quietly():  # `fit` has warned of whatever is wrong with the data
        data = usable(without_copies(read(path, config.data), config.data))
    return replace(data.only(hold_out(data, config.data.held_out, config.seed).train), parts=None)


def _changes_by_seed(results: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each metric without a regularizer, and each regularizer's change in it, paired by seed."""
    names = ["data", "encoder", "method", "shots"]
    figures = results.melt([*names, "regularizer", "seed"], results.columns.intersection(_METRICS), "figure")
    is_plain = figures["regularizer"] == "none"
    pairs = [figures[name] for name in (*names, "seed", "figure")]
    plain = figures["value"].where(is_plain).groupby(pairs).transform("first")
    figures["points"] = 100 * (figures["value"] - plain.mask(is_plain, 0))
    figures["regularizer"] = figures["regularizer"].where(is_plain, "change with " + figures["regularizer"])
    summary = over_seeds(figures, [*names, "regularizer", "figure"], "points")
    return pivot_summary(summary, [*names, "regularizer"], "figure", "points")


class CrossDomain(FewShot):
    """Table 5: the same runs, tested on a different data set."""

    def fingerprint(self) -> list[str]:
        if self.request.test_data is None:
            raise TaskwiseError("cross-domain tests on other images than it trains on. Pass --test-data.")
        return super().fingerprint()
