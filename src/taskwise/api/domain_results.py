"""The scores and the runs that `fit_domains` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taskwise.api.run import Run
from taskwise.domains.record import DomainFindings, DomainRecord
from taskwise.evaluation.result import shown


@dataclass(frozen=True)
class DomainResults:
    """The results of `fit_domains`. Printing it gives a table of the scores.

    Attributes:
        runs: The run for each held-out domain (target). Every run can adapt, and one whose domains share
            their classes can also predict as it is.
        writes: Whether this process is the one that writes and prints, under torchrun.
    """

    runs: dict[str, Run]
    writes: bool = True

    @property
    def targets(self) -> dict[str, dict[str, Any]]:
        """Each target's accuracy, interval and baselines."""
        return {name: score for run in self.runs.values() for name, score in findings_of(run).targets.items()}

    @property
    def mean(self) -> float:
        """The mean accuracy over the targets."""
        return float(np.mean([score["mean"] for score in self.targets.values()]))

    def to_dict(self) -> dict[str, Any]:
        """Return all of the results as plain JSON values."""
        targets = list(self.targets.values())
        names = [
            name for name in targets[0]["baselines"] if all(name in score["baselines"] for score in targets)
        ]
        kept = ("validation_accuracy", "steps", "discrepancy", "bound")
        findings = {name: findings_of(run).model_dump(mode="json") for name, run in self.runs.items()}
        return {
            "metric": "accuracy",
            **_averaged(targets),
            "episodes": sum(score["episodes"] for score in targets),
            "baselines": {name: _averaged([score["baselines"][name] for score in targets]) for name in names},
            "domains": self.targets,
            "runs": {name: {key: stored[key] for key in kept} for name, stored in findings.items()},
        }

    def __str__(self) -> str:
        summary = self.to_dict()
        rows = [["held out", "accuracy", *summary["baselines"]]]
        for name, score in (self.targets | ({"mean": summary} if len(self.targets) > 1 else {})).items():
            scores = [score, *(score["baselines"][baseline] for baseline in summary["baselines"])]
            rows.append([name, *(_shown(each) for each in scores)])
        lines = ["".join(f"{cell:<18}" for cell in row).rstrip() for row in rows]
        for name, score in self.targets.items():
            if score["few_shot"]:
                by_shots = ", ".join(f"{n} shots {_shown(s)}" for n, s in score["few_shot"].items())
                lines.append(f"{name}: {by_shots}")
        for name, score in summary["runs"].items():
            pairs = ", ".join(f"{one}/{other} {value:.2f}" for one, other, value in score["discrepancy"])
            bound = "infinite" if score["bound"] is None else f"{score['bound']:.3g}"
            vacuous = ", which is vacuous" if score["bound"] is None or score["bound"] >= 1 else ""
            lines.append(
                f"Without {name}: discrepancies (from below) {pairs}. Shu's bound is {bound}{vacuous}."
            )
        return "\n".join(lines)


def findings_of(run: Run) -> DomainFindings:
    """Return the settings and scores of a run that `fit_domains` made."""
    assert isinstance(run._record, DomainRecord)
    return run._record.findings


def _shown(score: dict[str, Any]) -> str:
    return shown("accuracy", score["mean"], score["ci95"])


def _averaged(scores: list[dict[str, Any]]) -> dict[str, float]:
    """Average the domains' scores. The interval is for more examples of these domains, not for new ones."""
    means, half_widths = [score["mean"] for score in scores], [score["ci95"] or 0 for score in scores]
    return {"mean": float(np.mean(means)), "ci95": float(np.linalg.norm(half_widths)) / len(scores)}
