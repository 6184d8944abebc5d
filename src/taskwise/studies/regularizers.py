"""Shu's Figure 3: the regularizers on sine regression."""

from itertools import product
from typing import ClassVar, Literal

import pandas as pd
from pydantic import PositiveInt

from taskwise.config import Settings
from taskwise.config.options import from_flags
from taskwise.defaults.recipes import recipe_settings
from taskwise.evaluation import estimate
from taskwise.evaluation.result import shown
from taskwise.fitting.preparing import Prepared
from taskwise.report.figures import lines
from taskwise.studies.base import Findings, Piece, Study, over_seeds, pivot_summary
from taskwise.studies.frozen_tasks import FrozenOptions, Spec, frozen_config, frozen_pieces
from taskwise.training.workspace import Workspace

Method = Literal["MAML", "ReLU", "Tanh", "Norm", "Diverse", "Tanh+Norm"]
Solver = Literal["five-step", "exact", "zero-start", "mlp-head", "ten-step", "twenty-step"]

_SOLVERS: dict[str, Settings] = {
    "five-step": {},
    "exact": {"learner.name": "ridge", "learner.penalty": 0.001},  # near the least-norm solution
    "zero-start": {"learner.start": "zero"},
    "ten-step": {"learner.steps": 10},
    "twenty-step": {"learner.steps": 20},
    "mlp-head": {"learner.head": "mlp", "learner.bias": True},
}


class Figure3(FrozenOptions):
    """The grid of runs behind Shu's Figure 3.

    Attributes:
        tasks: The numbers of training tasks, T.
        sizes: Pairs (m, n) of the shots and the queries of a training task.
        epochs: The number of passes over the training tasks.
        methods: MAML, the unregularised baseline (`ReLU`), and the regularizers.
        solvers: How a task's head is fitted: by Shu's `five-step` solver, by an `exact` ridge fit, or by one
            of four variants of the five-step solver.
    """

    tasks: list[PositiveInt] = [100, 1000, 3333, 10_000]
    sizes: list[tuple[PositiveInt, PositiveInt]] = [(5, 5), (5, 1), (1, 5)]
    epochs: PositiveInt = 100
    methods: list[Method] = ["MAML", "ReLU", "Tanh", "Norm", "Diverse", "Tanh+Norm"]
    solvers: list[Solver] = ["five-step", "exact"]


class RegularizersSine(Study[Figure3]):
    """Compares the regularizers under each inner solver, as the number of training tasks grows."""

    schema = Figure3
    budgets: ClassVar = {
        "smoke": {"seeds": 2, "tasks": [10, 20], "visits": 20, "test_tasks": 20, "checks": 2},
        "laptop": {"seeds": 5, "tasks": [100, 1000, 3333], "visits": 10_000},
        "paper": {"seeds": 10, "checks": 100},
    }

    def pieces(self, space: Workspace) -> list[Piece]:
        options, specs = self.options, []
        for solver, method, tasks, (shots, queries), seed in product(
            options.solvers, options.methods, options.tasks, options.sizes, range(options.seeds)
        ):
            if method == "MAML":
                layers = [recipe_settings("maml")]
            else:
                names = from_flags(name for name in method.lower().split("+") if name != "relu")
                layers = [recipe_settings("shu-bilevel"), _SOLVERS[solver], names]
            if method == "MAML" and solver != options.solvers[0]:  # it has no head solver to vary
                continue
            cell = {"episodes.shots": shots, "episodes.queries": queries, "seed": seed}
            config = frozen_config(options, tasks, options.epochs, *layers, cell, self.request.settings)
            labels = {"method": method, "solver": solver, "tasks": tasks, "shots": shots, "queries": queries}
            specs.append(Spec(labels, config))
        return frozen_pieces(specs, Prepared.of_family(options.family), options, self.request.device)

    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        def named(rows: pd.DataFrame) -> pd.DataFrame:
            cells = rows[["solver", "shots", "queries"]].to_numpy()
            return rows.assign(setting=[f"{solver}, m={m}, n={n}" for solver, m, n in cells])

        results, curves = named(results), named(curves)
        summary = over_seeds(results, ["setting", "method", "tasks"], "test_error")
        typical = min(self.options.tasks, key=lambda tasks: abs(tasks - 1000))
        curves = curves[curves["tasks"] == typical]
        by_epoch = over_seeds(curves, ["setting", "method", "epoch"], "test_error")
        return Findings(
            f"Test MSE after {self.options.epochs} epochs on T frozen tasks, for T in {self.options.tasks}. "
            + self.options.budget(),
            {"Test MSE": pivot_summary(summary, ["setting", "method"], "tasks", "test_error")},
            {
                "Test error by tasks": lines(summary, "tasks", "test_error", "method", "setting", log="x"),
                "Test error by epoch": lines(by_epoch, "epoch", "test_error", "method", "setting"),
            },
            [
                line
                for setting, group in results[results["tasks"] == typical].groupby("setting", sort=False)
                for line in _describe_gains(f"{setting}, T={typical}", group)
            ],
        )


def _describe_gains(setting: str, rows: pd.DataFrame) -> list[str]:
    """Return a sentence that ranks the regularizers by their gain over ReLU, or nothing if none was run."""
    errors = rows.pivot(index="seed", columns="method", values="test_error")
    singles = [name for name in ("Tanh", "Norm", "Diverse") if name in errors and "ReLU" in errors]
    gains = {name: estimate((errors["ReLU"] - errors[name]).to_numpy()) for name in singles}
    ranked = sorted(gains.items(), key=lambda item: -item[1].mean)
    listed = ", ".join(f"{name} {shown('', gain.mean, gain.ci95)}" for name, gain in ranked)
    return [f"{setting}: MSE gained over ReLU, paired by seed: {listed}."] if ranked else []
