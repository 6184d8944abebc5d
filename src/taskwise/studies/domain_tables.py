"""Shu's Tables 6 and 7 and Figure 4: the domain methods, and Feature-Critic with each regularizer."""

from abc import abstractmethod
from functools import cached_property, partial
from itertools import product
from typing import ClassVar

import pandas as pd
from pydantic import PositiveInt

from taskwise.api.domain_results import findings_of
from taskwise.api.domains import domain_run, held_out_domains
from taskwise.config import Settings, merge
from taskwise.config.options import data_config, from_flags
from taskwise.data.reading import fingerprint
from taskwise.domains.reading import Domains, read_domains
from taskwise.encoders.pretrained import is_pretrained
from taskwise.evaluation import estimate
from taskwise.fitting.domains import DomainTrainer
from taskwise.report.figures import dots, lines
from taskwise.studies.base import Findings, Options, Piece, Rows, Study, curve_rows, over_seeds, pivot_summary
from taskwise.training.workspace import Workspace

_CRITICS = ["feature-critic", "feature-critic+tanh", "feature-critic+l2sp", "feature-critic+tanh+l2sp"]
_PAPER: Settings = {"training.schedule": "constant", "training.head_rate": 1.0}


class DomainOptions(Options):
    """The options of the domain studies.

    Attributes:
        steps: The number of training steps, in place of the default or the paper's.
        methods: The methods to compare, each joined to its regularizers by `+`, as in `agg+tanh`.
        targets: The domains that the Decathlon study holds out together.
    """

    steps: PositiveInt | None = None
    methods: list[str] = ["agg", "reptile", "crossgrad", "metareg", "metareg-fl", *_CRITICS]
    targets: list[str] = ["aircraft", "dtd", "ucf101", "vgg-flowers"]


class _DomainTable(Study[DomainOptions]):
    """Runs each method for each encoder, set of held-out domains and seed, and tabulates the accuracies."""

    schema = DomainOptions
    budgets: ClassVar = {
        "smoke": {"seeds": 1, "steps": 4},
        "laptop": {"seeds": 3, "steps": 300},
        "paper": {"seeds": 3},
    }
    default_data: ClassVar[str]

    @abstractmethod
    def holdouts(self) -> list[list[str]]:
        """Return the sets of domains to hold out, one set for each run."""

    @abstractmethod
    def paper_settings(self, method: str) -> Settings:
        """Return the settings for the `paper` budget: those of the Feature-Critic code, which Shu follows."""

    @cached_property
    def domains(self) -> Domains:
        return read_domains((self.request.data or [self.default_data])[0], data_config(self.request.settings))

    def fingerprint(self) -> list[str]:
        return [fingerprint(self.domains.data)]

    def pieces(self, space: Workspace) -> list[Piece]:
        encoders: list[str | None] = [*self.request.encoders] or [None]
        cells = product(encoders, self.options.methods, self.holdouts(), range(self.options.seeds))
        return [Piece(f"{cell[1]} without {', '.join(cell[2])}", partial(self._run, *cell)) for cell in cells]

    def _run(self, encoder: str | None, name: str, targets: list[str], seed: int, space: Workspace) -> Rows:
        method, *regularizers = name.split("+")
        flags = from_flags(regularizers, method=method, seed=seed, steps=self.options.steps)
        reduced = {"encoder.tune": "none"} if encoder is None or is_pretrained(encoder) else {}
        base = self.paper_settings(method) if self.request.budget == "paper" else reduced
        named = {"encoder.name": encoder} if encoder else {}
        given = merge(
            base | named | {"protocol.probe": False, "protocol.head_gain": 1.0}, flags, self.request.settings
        )
        run = domain_run(DomainTrainer(self.domains, given, self.request.device), targets, space)
        findings, results = findings_of(run), []
        labels = {"method": name, "encoder": run.config.encoder.name, "seed": seed}
        for target, score in findings.targets.items():
            scores = {"all": score, **score["few_shot"]}
            source = {"validation_accuracy": findings.validation_accuracy}
            results += [
                labels | {"holdout": target, "shots": n, "accuracy": s["mean"]} | source
                for n, s in scores.items()
            ]
        return {
            "results": results,
            "curves": curve_rows(labels | {"holdout": ",".join(targets)}, run.history, 100),
        }

    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        if results["encoder"].nunique() > 1:
            results = results.assign(method=results["method"] + ", " + results["encoder"])
        whole = results[results["shots"] == "all"]
        means = (
            whole.groupby(["method", "seed"], sort=False, as_index=False)["accuracy"]
            .mean()
            .assign(holdout="mean")
        )
        summary = over_seeds(pd.concat([whole, means]), ["method", "holdout"], "accuracy")
        overall = summary[summary["holdout"] == "mean"]
        figures = {
            "Mean accuracy": dots(
                list(overall["method"]), list(overall["accuracy"]), list(overall["ci95"]), "accuracy"
            )
        }
        if len(few := results[results["shots"] != "all"].astype({"shots": int})):
            figures["Accuracy by shots"] = lines(
                over_seeds(few, ["holdout", "method", "shots"], "accuracy").drop(columns="ci95"),
                "shots",
                "accuracy",
                "method",
                "holdout",
            )
        by_seed, conclusions = means.pivot(index="seed", columns="method", values="accuracy"), []
        first, *others = overall["method"]
        for method in others:
            gain = estimate(100 * (by_seed[method] - by_seed[first]).to_numpy())
            verdict = {1: "better", -1: "worse", 0: "within the noise"}[gain.sign]
            points = f"{gain.mean:+.1f} ± {gain.ci95:.1f} points"
            if len(by_seed) == 1:
                points, verdict = f"{gain.mean:+.1f} points", "and one seed cannot tell that from noise"
            conclusions.append(f"{method} against {first}, paired by seed: {points}, {verdict}.")
        stage = self.request.settings.get("encoder.tune", "none")
        trained = "of a neck if the encoder is pretrained" if stage == "none" else f"with tune={stage}"
        reduced = f"Reduced budget: {self.options.steps} steps, {trained}"
        budget = "The papers' settings" if self.request.budget == "paper" else reduced
        protocol = f"{budget}. {self.options.seeds} seeds, with 95% intervals over them."
        table = pivot_summary(summary, ["method"], "holdout", "accuracy", "accuracy")
        return Findings(protocol, {"Accuracy on the held-out domain": table}, figures, conclusions)


class Pacs(_DomainTable):
    """Table 6: each domain is held out in turn."""

    default_data = "pacs"

    def holdouts(self) -> list[list[str]]:
        return [[name] for name in self.domains.names]

    def paper_settings(self, method: str) -> Settings:
        settings = _PAPER | {"encoder.name": "alexnet", "encoder.tune": "all", "data.image_size": 224}
        settings |= {"training.optimizer": "momentum", "training.rate": 5e-4, "training.weight_decay": 5e-5}
        settings |= {"training.batch": 32, "training.steps": 45_000, "protocol.checks": 90}
        critic = {"method.hidden": 512, "method.weight": 0.01, "method.scale": 1.0, "method.rate": 1e-3}
        critic |= {"method.warm": 0.5, "method.critic_only": 0.0, "training.steps": 90_000}
        return settings | (
            critic | {"training.milestones": [(1 / 3, 0.1)]} if method == "feature-critic" else {}
        )


class Decathlon(_DomainTable):
    """Table 7 and Figure 4: several domains with classes of their own are held out together."""

    default_data = "decathlon"

    def holdouts(self) -> list[list[str]]:
        return [held_out_domains(self.options.targets, self.domains.names)]

    def paper_settings(self, method: str) -> Settings:
        settings = _PAPER | {
            "encoder.tune": "layer3",
            "data.image_size": 72,
            "training.augment": ["crop", "flip"],
        }
        settings |= {"training.optimizer": "amsgrad", "training.rate": 5e-4, "training.weight_decay": 1e-4}
        settings |= {"training.batch": 64, "protocol.checks": 40}
        if method != "feature-critic":
            return settings | {"training.steps": 20_000, "training.milestones": [(0.4, 0.1), (0.8, 0.01)]}
        decays = [(5 / 30, 1 / 5), (12 / 30, 1 / 10), (15 / 30, 1 / 50), (20 / 30, 1 / 100)]
        critic = {
            "method.weight": 100.0,
            "method.warm": 0.4,
            "method.critic_only": 1 / 30,
            "method.frozen_from": 1 / 3,
        }
        return settings | critic | {"training.steps": 50_000, "training.milestones": decays}
