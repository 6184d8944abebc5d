"""Whether a conditional policy beats shared hyperparameters, and per-task cross-validation."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import ClassVar

import pandas as pd
from pydantic import PositiveInt

from taskwise.api.fitting import fit
from taskwise.config import Settings
from taskwise.config.schema import Share
from taskwise.data.reading import is_family
from taskwise.evaluation.scoring import Request, held_out
from taskwise.models.metalearner import MetaLearner
from taskwise.policies.cross_validated import CrossValidated
from taskwise.report.figures import dots
from taskwise.studies.base import Findings, Options, Piece, Rows, Study, curve_rows, over_seeds, pivot_summary
from taskwise.training.workspace import Workspace

_PER_TASK = "per-task cross-validation"


class PolicyOptions(Options):
    """The options of the policies study.

    Attributes:
        steps: The number of training steps on a synthetic family.
        image_steps: The number of training steps on the images of `--data`.
        families: The synthetic families to run.
        shots: The support size on those families.
        noise: The fraction of support labels that are made wrong in the noisy runs. Those use `--data`, or
            `sine` if there is none.
        episodes: The number of test episodes.
    """

    steps: PositiveInt
    image_steps: PositiveInt
    families: list[str] = ["mixture", "sine"]
    shots: PositiveInt = 8
    noise: Share = 0.2
    episodes: PositiveInt = 2000


class Policies(Study[PolicyOptions]):
    """Compares the conditional policy with the constant one and with per-task cross-validation."""

    schema = PolicyOptions
    budgets: ClassVar = {
        "smoke": {"seeds": 1, "steps": 5, "image_steps": 3, "episodes": 20},
        "laptop": {"seeds": 3, "steps": 1500, "image_steps": 500},
        "paper": {"seeds": 10, "steps": 20_000, "image_steps": 5000},
    }

    def pieces(self, space: Workspace) -> list[Piece]:
        options = self.options
        problems = [(family, 0.0) for family in options.families]
        problems += list(product(self.request.data, (0.0, options.noise))) or [("sine", options.noise)]
        cells = product(problems, ("constant", "conditional"), range(options.seeds))
        return [
            Piece(f"{policy} on {data}", partial(self._run, data, noise, policy, seed))
            for (data, noise), policy, seed in cells
        ]

    def _run(self, data: str, noise: float, policy: str, seed: int, space: Workspace) -> Rows:
        """Train and score one policy. A constant policy is also scored with its penalty cross-validated."""
        options, request = self.options, self.request
        settings: Settings = {"episodes.label_noise": noise, "validation.label_noise": noise}
        settings |= {
            "validation.calibration_episodes": 0,
            "validation.checks": 5,
            "validation.episodes": min(options.episodes, 500),
        }
        if is_family(data):
            budget: dict = {"shots": options.shots, "steps": options.steps}
            shared = {
                key: value
                for key, value in request.settings.items()
                if not key.startswith(("data.", "encoder."))
            }
        else:  # frozen features, so that only the policy learns
            budget = {
                "encoder": (request.encoders or ["timm:resnet18.a1_in1k"])[0],
                "ways": 5,
                "shots": 5,
                "steps": options.image_steps,
            }
            shared = {"encoder.neck": False, "policy.learn": ["penalty", "temperature"]} | request.settings
            settings |= (
                {"policy.predict": ["weights", "penalty", "temperature"]} if policy == "conditional" else {}
            )
        run = fit(
            data,
            **space.as_out(),
            learner="ridge",
            policy=policy,
            seed=seed,
            device=str(request.device),
            set=settings | shared,
            **budget,
        )
        trained = run._record.trained
        scoring = replace(Request.of(run.config, {}, options.episodes, seed), baselines=False)
        variants = {policy: [trained]}
        if policy == "constant":
            meta = trained.method
            assert isinstance(meta, MetaLearner)
            validating = MetaLearner(
                meta.encoder, meta.learner, meta.problem, CrossValidated(meta.policy, meta.learner)
            )
            variants[_PER_TASK] = [replace(trained, method=validating)]
        labels, results = {"data": data, "label_noise": noise, "seed": seed}, []
        for method, variant in variants.items():
            score = held_out(variant, run._training_data(), scoring)
            results.append(
                {
                    "method": method,
                    **labels,
                    "accuracy" if score.metric == "accuracy" else "test_error": score.mean,
                }
            )
        return {"results": results, "curves": curve_rows({"method": policy, **labels}, run.history, 1000)}

    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        tables, figures, conclusions = {}, {}, []
        results = results.assign(
            problem=[
                data + f", {noise:.0%} wrong" * (noise > 0)
                for data, noise in results[["data", "label_noise"]].to_numpy()
            ]
        )
        for column, title in {"test_error": "Test MSE", "accuracy": "Accuracy"}.items():
            if column in results:
                summary = over_seeds(results.dropna(subset=column), ["problem", "method"], column)
                tables[title] = pivot_summary(summary, ["problem"], "method", column, column)
                for problem, group in summary.groupby("problem", sort=False):
                    figures[f"{title} on {problem}"] = dots(
                        list(group["method"]), list(group[column]), list(group["ci95"]), title
                    )
        for data in self.request.data if "accuracy" in results else ():
            means = results[results["data"] == data].groupby(["label_noise", "method"])["accuracy"].mean()
            clean, noisy = 100 * means[0.0], 100 * means[self.options.noise]
            cost, recovered = clean["constant"] - noisy["constant"], noisy["conditional"] - noisy["constant"]
            conclusions.append(
                f"On {data} wrong labels cost {cost:.1f} points, and the policy wins back {recovered:.1f}."
            )
        options = self.options
        protocol = (
            f"Ridge with {options.shots} shots and {options.steps:,} steps on the families, and 5-way "
            f"5-shot with {options.image_steps:,} on images. {options.seeds} seeds with 95% intervals over "
            f"them, each on {options.episodes:,} test episodes."
        )
        return Findings(protocol, tables, figures, conclusions)
