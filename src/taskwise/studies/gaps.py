"""Chen's Figures 1 and 2: the generalisation gap against the number of tasks, and of shots."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from taskwise.config import Settings
from taskwise.config.options import data_config
from taskwise.data.benchmarks import locate
from taskwise.data.images.reading import from_path
from taskwise.data.images.survey import survey
from taskwise.data.splits import hold_out, usable
from taskwise.defaults.images import image_settings
from taskwise.defaults.recipes import recipe_settings
from taskwise.errors import TaskwiseError, choose
from taskwise.evaluation import estimate
from taskwise.evaluation.result import shown
from taskwise.fitting.preparing import Prepared
from taskwise.report.figures import lines
from taskwise.studies.base import Findings, Piece, Study, crossed, over_seeds
from taskwise.studies.frozen_tasks import FrozenOptions, Spec, frozen_config, frozen_pieces
from taskwise.training.workspace import Workspace

_REGRESSION = {  # each learner's name in the figures, its settings, and its epochs in Chen's code
    "bilevel": ("Bilevel", recipe_settings("chen-bilevel"), 200),
    "maml": ("MAML", recipe_settings("maml"), 600),
}
_PROTONET: Settings = {"encoder.name": "conv4", "learner.name": "prototype", "policy.learn": []}
_CLASSIFICATION = {
    "prototype": ("ProtoNet", _PROTONET, 600),
    "maml": ("MAML", recipe_settings("maml", 84), 2400),
}


class GapOptions(FrozenOptions):
    """The grid of Chen's figures.

    Attributes:
        many_shots: Shots for the many-shot panels, which train on queries alone, for `many_visits` episodes.
        image_visits: With `--data`, what `visits` is to the sines; `image_seeds` and `image_test_tasks` too.
    """

    tasks: list[PositiveInt]
    shots: list[PositiveInt]
    queries: PositiveInt
    many_shots: list[PositiveInt] = []
    many_visits: PositiveInt | None = None
    image_visits: PositiveInt | None = None
    image_seeds: PositiveInt = 3
    image_test_tasks: PositiveInt = 600


class _Gap(Study[GapOptions]):
    schema = GapOptions
    axis: ClassVar[str]

    @abstractmethod
    def cells(self, images: bool) -> Iterator[tuple[str, int, int, str]]:
        """The (strategy, tasks, shots, panel) of each run."""

    def pieces(self, space: Workspace) -> list[Piece]:
        request, options = self.request, self.options
        for name in request.learners:
            choose("learner", name, _REGRESSION | _CLASSIFICATION)
        specs = self._specs(options, _REGRESSION, options.family, {})
        pieces = frozen_pieces(specs, Prepared.of_family(options.family), options, request.device)
        options = self._image_options()
        for path in request.data:
            images = from_path(locate(path), data_config(request.settings).max_per_class)
            if images is None:
                raise TaskwiseError(f"--data takes folders of images here, and {path} is not one.")
            data = usable(images)
            specs = self._specs(
                options,
                _CLASSIFICATION,
                Path(path).name,
                image_settings(survey(data.inputs), request.settings),
            )
            if specs:
                config = specs[0].config.data
                pieces += frozen_pieces(
                    specs,
                    Prepared.of(data, hold_out(data, config.held_out, 0), config),
                    options,
                    request.device,
                )
        if not pieces:
            raise TaskwiseError("The prototype learner only classifies. Give it images with --data.")
        return pieces

    def _image_options(self) -> GapOptions:
        options = self.options
        sizes = {"visits": options.image_visits, "test_tasks": options.image_test_tasks}
        return options.model_copy(update=sizes | {"seeds": min(options.seeds, options.image_seeds)})

    def _specs(self, options: GapOptions, methods: dict, data: str, images: Settings) -> list[Spec]:
        specs = []
        chosen = [method for name, method in methods.items() if name in (self.request.learners or methods)]
        for (method, recipe, epochs), (strategy, tasks, shots, panel), seed in product(
            chosen, self.cells(bool(images)), range(options.seeds)
        ):
            cell = {
                "strategy": strategy,
                "episodes.shots": shots,
                "episodes.queries": options.queries,
                "seed": seed,
            }
            capped = options.model_copy(update={"visits": options.many_visits}) if panel else options
            config = frozen_config(capped, tasks, epochs, recipe, images, cell, self.request.settings)
            labels = {"method": method, "data": data, "strategy": strategy, "tasks": tasks, "shots": shots}
            specs.append(
                Spec(
                    labels | {"panel": f"{method} on {data}{panel}"},
                    config,
                    self.axis == "tasks" and not images,
                )
            )
        return specs

    def _findings(self, results: pd.DataFrame, stability: str, protocol: str) -> Findings:
        axis = self.axis
        gaps = over_seeds(results, ["panel", "strategy", axis], "gap")
        tables = {"Test error minus training error": crossed(gaps, ["panel", "strategy"], axis, "gap")}
        tables["Test error"] = crossed(
            over_seeds(results, ["panel", "strategy", axis], "test_error"),
            ["panel", "strategy"],
            axis,
            "test_error",
        )
        figures = {f"Gap by {axis}": lines(gaps, axis, "gap", "strategy", "panel", log="x")}
        conclusions = [
            _trend(f"{panel}, {strategy}", group, axis)
            for (panel, strategy), group in results.groupby(["panel", "strategy"], sort=False)
        ]
        if "test_error_one_fewer" in results:
            loo = results[results["strategy"] == "loo"]
            like = over_seeds(
                loo.assign(gap=loo["test_error_one_fewer"] - loo["train_error"]), ["panel", axis], "gap"
            )
            tables["The leave-one-out gap against the test error at m − 1 shots"] = crossed(
                like, ["panel"], axis, "gap"
            )
        if stability in results:
            measured = results[results["strategy"] == "sq"].dropna(subset=stability)
            title = f"{stability.replace('_', ' ').capitalize()} by {axis}"
            summary = over_seeds(measured, ["panel", axis], stability)
            first = summary.loc[summary[axis].idxmin()]
            sizes = np.unique(summary[axis])
            chen = pd.DataFrame(
                {
                    "panel": f"Chen: 1 / {axis}",
                    axis: sizes,
                    stability: first[stability] * first[axis] / sizes,
                    "ci95": 0.0,
                }
            )
            figures[title] = lines(pd.concat([summary, chen]), axis, stability, "panel", log="xy")
            conclusions += [
                _slope(str(panel), group, axis, stability)
                for panel, group in measured.groupby("panel", sort=False)
            ]
        protocol += f" {self.options.budget()}"
        if self.request.data:
            protocol += f" On images: {self._image_options().budget()}"
        return Findings(protocol, tables, figures, conclusions)


def _trend(name: str, rows: pd.DataFrame, axis: str) -> str:
    def at(size: int) -> str:
        gap = estimate(rows["gap"][rows[axis] == size].to_numpy())
        figure = "unknown, as a run diverged," if np.isnan(gap.mean) else shown("", gap.mean, gap.ci95)
        return f"{figure} at {size:,} {axis}"

    return f"{name}: the gap is {at(rows[axis].min())} and {at(rows[axis].max())}."


def _slope(name: str, rows: pd.DataFrame, axis: str, column: str) -> str:
    rows, name = rows[rows[column] > 0], f"{name}: {column.replace('_', ' ')}"
    if rows[axis].nunique() < 2:
        return f"{name} needs two sizes for a slope."
    slopes = [
        np.polyfit(np.log(group[axis]), np.log(group[column]), 1)[0]
        for _, group in rows.groupby("seed")
        if len(group) > 1
    ]
    slope = estimate(np.array(slopes))
    return f"{name}, from below, has log-log slope {shown('', slope.mean, slope.ci95)}; Chen's is -1."


_SMOKE: Settings = {"seeds": 2, "visits": 8, "many_visits": 8, "test_tasks": 10, "checks": 2}
_SMOKE |= {"image_visits": 4, "image_seeds": 1, "image_test_tasks": 2}
_LAPTOP: Settings = {"seeds": 5, "image_visits": 400, "image_seeds": 2, "image_test_tasks": 50}
_TASKS = [10, 33, 100, 333, 1000, 3333, 10_000]


class GapVsTasks(_Gap):
    """Figure 1: the gap as the training tasks grow in number."""

    axis = "tasks"
    budgets: ClassVar = {
        "smoke": _SMOKE | {"tasks": [4, 8], "shots": [5], "queries": 1},
        "laptop": _LAPTOP | {"tasks": _TASKS[:-1], "shots": [5], "queries": 1, "visits": 20_000},
        "paper": {"seeds": 10, "tasks": _TASKS, "shots": [5], "queries": 1, "checks": 100},
    }

    def cells(self, images: bool) -> Iterator[tuple[str, int, int, str]]:
        return (("sq", tasks, self.options.shots[0], "") for tasks in self.options.tasks)

    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        options = self.options
        protocol = f"n in {options.tasks} frozen tasks, with m={options.shots[0]} and q={options.queries}."
        return self._findings(results, "outer_stability", protocol)


class GapVsShots(_Gap):
    """Figure 2: the gap as the supports grow, under both strategies."""

    axis = "shots"
    budgets: ClassVar = {
        "smoke": _SMOKE | {"tasks": [8], "shots": [2, 3], "many_shots": [2, 30], "queries": 2},
        "laptop": _LAPTOP
        | {"tasks": [1000], "shots": [3, 5, 10], "queries": 15, "visits": 10_000}
        | {"many_shots": [2, 20, 200, 2000], "many_visits": 1000, "test_tasks": 400, "checks": 2},
        "paper": {"seeds": 10, "tasks": [1000], "shots": list(range(3, 11)), "queries": 15, "checks": 100}
        | {"many_shots": [2, 20, 200, 2000, 20_000]},
    }

    def cells(self, images: bool) -> Iterator[tuple[str, int, int, str]]:
        """Chen has no leave-one-out, and no many-shot panel, for classification."""
        options, tasks = self.options, self.options.tasks[0]
        yield from (
            (strategy, tasks, shots, "")
            for strategy in ("sq", "loo")[: 2 - images]
            for shots in options.shots
        )
        yield from (("sq", tasks, shots, ", many shots") for shots in options.many_shots if not images)

    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        options = self.options
        protocol = f"{options.tasks[0]:,} frozen tasks with q={options.queries}, and m in {options.shots}."
        if options.many_shots:
            capped = f", in {options.many_visits:,} episodes" if options.many_visits else ""
            protocol += f" Many-shot runs have m in {options.many_shots}{capped}."
        return self._findings(results, "inner_stability", protocol)
