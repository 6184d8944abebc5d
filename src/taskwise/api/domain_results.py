"""What domain training found, for one held-out domain or for each in turn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taskwise.api.run import Run
from taskwise.evaluation.result import shown


@dataclass(frozen=True)
class DomainResults:
    """`runs` has a run for each held-out domain. Each `adapt`s; one with a shared head also `predict`s."""

    runs: dict[str, Run]
    writes: bool = True

    @property
    def targets(self) -> dict[str, dict[str, Any]]:
        """Each target's accuracy, interval and baselines."""
        return {name: own for run in self.runs.values() for name, own in _record(run)["targets"].items()}

    @property
    def mean(self) -> float:
        """The mean accuracy over the targets."""
        return float(np.mean([own["mean"] for own in self.targets.values()]))

    def to_dict(self) -> dict[str, Any]:
        targets = list(self.targets.values())
        names = [name for name in targets[0]["baselines"] if all(name in own["baselines"] for own in targets)]
        kept = ("validation_accuracy", "steps", "discrepancy", "bound")
        return {
            "metric": "accuracy",
            **_averaged(targets),
            "episodes": sum(own["episodes"] for own in targets),
            "baselines": {name: _averaged([own["baselines"][name] for own in targets]) for name in names},
            "domains": self.targets,
            "runs": {name: {key: _record(run)[key] for key in kept} for name, run in self.runs.items()},
        }

    def __str__(self) -> str:
        summary = self.to_dict()
        rows = [["held out", "accuracy", *summary["baselines"]]]
        for name, own in (self.targets | ({"mean": summary} if len(self.targets) > 1 else {})).items():
            scores = [own, *(own["baselines"][baseline] for baseline in summary["baselines"])]
            rows.append([name, *(_shown(score) for score in scores)])
        lines = ["".join(f"{cell:<18}" for cell in row).rstrip() for row in rows]
        for name, own in self.targets.items():
            if own["few_shot"]:
                lines.append(
                    f"{name}: " + ", ".join(f"{n} shots {_shown(s)}" for n, s in own["few_shot"].items())
                )
        for name, own in summary["runs"].items():
            pairs = ", ".join(f"{first}/{second} {value:.2f}" for first, second, value in own["discrepancy"])
            bound = "infinite" if own["bound"] is None else f"{own['bound']:.3g}"
            vacuous = ", which is vacuous" if own["bound"] is None or own["bound"] >= 1 else ""
            lines.append(
                f"Without {name}: discrepancies (from below) {pairs}. Shu's bound is {bound}{vacuous}."
            )
        return "\n".join(lines)


def _record(run: Run) -> dict[str, Any]:
    record = run._selected.domains
    assert record is not None
    return record


def _shown(score: dict[str, Any]) -> str:
    return shown("accuracy", score["mean"], score["ci95"])


def _averaged(scores: list[dict[str, Any]]) -> dict[str, float]:
    """The interval is for more images of these same domains."""
    halves = [own["ci95"] or 0 for own in scores]
    return {
        "mean": float(np.mean([own["mean"] for own in scores])),
        "ci95": float(np.linalg.norm(halves)) / len(scores),
    }
