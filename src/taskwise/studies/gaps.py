"""Chen's Figures 1 and 2: the generalisation gap against the number of tasks and the number of shots.

The gap is the final model's error on new tasks minus its error on its training tasks.
"""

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
from taskwise.scenarios import Classes
from taskwise.studies.base import Findings, Piece, Study, over_seeds, pivot_summary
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
    """The grid of runs behind Chen's figures.

    Attributes:
        tasks: The numbers of training tasks, n.
        shots: The support sizes, m.
        queries: The number of queries of each training task, q.
        many_shots: The support sizes of the many-shot panels, which use only support/query training.
        many_visits: Replaces `visits` in those panels.
        image_visits: Replaces `visits` for the images of `--data`.
        image_seeds: The most seeds to use for images.
        image_test_tasks: Replaces `test_tasks` for images.
    """

    tasks: list[PositiveInt]
    shots: list[PositiveInt]
    queries: PositiveInt
    many_shots: list[PositiveInt] = []
    many_visits: PositiveInt | None = None
    image_visits: PositiveInt | None = None
    image_seeds: PositiveInt = 3
    image_test_tasks: PositiveInt = 600


class _GapStudy(Study[GapOptions]):
    """What the two studies share. `axis` names the quantity that varies: `tasks` or `shots`."""

    schema = GapOptions
    axis: ClassVar[str]

    @abstractmethod
    def cells(self, images: bool) -> Iterator[tuple[str, int, int, str]]:
        """Yield each combination to run, as (strategy, tasks, shots, suffix of the panel's title)."""

    def pieces(self, space: Workspace) -> list[Piece]:
        request, options = self.request, self.options
        for name in request.learners:
            choose("learner", name, _REGRESSION | _CLASSIFICATION)
        specs = self._specs(options, _REGRESSION, options.family, {})
        pieces = frozen_pieces(specs, Prepared.of_family(options.family), options, request.device)
        options = self._image_options()
        for path in request.data:
            images = from_path(locate(path), data_config(request.settings).max_per_class, training=True)
            if images is None:
                raise TaskwiseError(f"--data takes folders of images here, and {path} is not one.")
            data = usable(images)
            settings = image_settings(survey(data.inputs), request.settings)
            specs = self._specs(options, _CLASSIFICATION, Path(path).name, settings)
            if specs:
                config = specs[0].config.data
                prepared = Prepared.of(data, hold_out(data, config.held_out, 0), config, Classes())
                pieces += frozen_pieces(specs, prepared, options, request.device)
        if not pieces:
            raise TaskwiseError("The prototype learner only classifies. Give it images with --data.")
        return pieces

    def _image_options(self) -> GapOptions:
        options = self.options
        sizes = {"visits": options.image_visits, "test_tasks": options.image_test_tasks}
        return options.model_copy(update=sizes | {"seeds": min(options.seeds, options.image_seeds)})

    def _specs(self, options: GapOptions, methods: dict, data: str, images: Settings) -> list[Spec]:
        """Return a run for each method, cell and seed. `images` is the settings for images, or empty."""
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
            labels["panel"] = f"{method} on {data}{panel}"
            specs.append(Spec(labels, config, twin=self.axis == "tasks" and not images))
        return specs

    def _findings(self, results: pd.DataFrame, stability: str, protocol: str) -> Findings:
        """Summarise the gaps, and compare the column `stability` with Chen's rate of 1 / `axis`."""
        axis = self.axis
        gaps = over_seeds(results, ["panel", "strategy", axis], "gap")
        tables = {"Test error minus training error": pivot_summary(gaps, ["panel", "strategy"], axis, "gap")}
        errors = over_seeds(results, ["panel", "strategy", axis], "test_error")
        tables["Test error"] = pivot_summary(errors, ["panel", "strategy"], axis, "test_error")
        figures = {f"Gap by {axis}": lines(gaps, axis, "gap", "strategy", "panel", log="x")}
        conclusions = [
            _describe_gap(f"{panel}, {strategy}", group, axis)
            for (panel, strategy), group in results.groupby(["panel", "strategy"], sort=False)
        ]
        if "test_error_one_fewer" in results:
            loo = results[results["strategy"] == "loo"]
            matched = over_seeds(
                loo.assign(gap=loo["test_error_one_fewer"] - loo["train_error"]), ["panel", axis], "gap"
            )
            tables["The leave-one-out gap against the test error at m − 1 shots"] = pivot_summary(
                matched, ["panel"], axis, "gap"
            )
        if stability in results:
            measured = results[results["strategy"] == "sq"].dropna(subset=stability)
            title = f"{stability.replace('_', ' ').capitalize()} by {axis}"
            summary = over_seeds(measured, ["panel", axis], stability)
            first = summary.loc[summary[axis].idxmin()]
            sizes = np.unique(summary[axis])
            reference = pd.DataFrame(
                {
                    "panel": f"Chen: 1 / {axis}",
                    axis: sizes,
                    stability: first[stability] * first[axis] / sizes,
                    "ci95": 0.0,
                }
            )
            figures[title] = lines(pd.concat([summary, reference]), axis, stability, "panel", log="xy")
            conclusions += [
                _describe_slope(str(panel), group, axis, stability)
                for panel, group in measured.groupby("panel", sort=False)
            ]
        protocol += f" {self.options.budget()}"
        if self.request.data:
            protocol += f" On images: {self._image_options().budget()}"
        return Findings(protocol, tables, figures, conclusions)


def _describe_gap(name: str, rows: pd.DataFrame, axis: str) -> str:
    """Return a sentence that gives the gap at the smallest and at the largest value of `axis`."""

    def at(size: int) -> str:
        gap = estimate(rows["gap"][rows[axis] == size].to_numpy())
        figure = "unknown, as a run diverged," if np.isnan(gap.mean) else shown("", gap.mean, gap.ci95)
        return f"{figure} at {size:,} {axis}"

    return f"{name}: the gap is {at(rows[axis].min())} and {at(rows[axis].max())}."


def _describe_slope(name: str, rows: pd.DataFrame, axis: str, column: str) -> str:
    """Return a sentence that gives the log-log slope of `column` against `axis`, averaged over seeds."""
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


class GapVsTasks(_GapStudy):
    """Figure 1: the gap as the number of training tasks grows."""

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


class GapVsShots(_GapStudy):
    """Figure 2: the gap as the supports grow, under support/query and under leave-one-out training."""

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
        """For images, leave out leave-one-out training and the many-shot panel, as Chen does."""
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
