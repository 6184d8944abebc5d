"""A model: adapted to one task or many, self-contained, and ready to predict."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.tables.cells import as_text
from taskwise.data.tables.collect import ONE_TASK
from taskwise.devices import precise
from taskwise.episodes import Examples
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.inference.batches import padded
from taskwise.inference.notes import Notes
from taskwise.inference.queries import Queries, features_of
from taskwise.learners import Predictor
from taskwise.storage import atomic_folder, read_folder, write_folder
from taskwise.storage.folders import prefixed, under
from taskwise.trained import Loading, Trained
from taskwise.uncertainty.calibration import checked, in_set, strangeness

NONE_OF_THESE = "none of these"
_NUMBERS = 2_000_000  # input numbers in one batch


@dataclass(frozen=True)
class Adapted:
    """The tasks' names, and tensors that lead with the task. One more than there are names is the prior.

    The tensors are each task's `shots`, its class `centres`, and under `fit.` its predictor's.
    """

    tasks: list[str]
    tensors: dict[str, Tensor]

    def predictor(self, trained: Trained) -> Predictor:
        """A forward pass is code, which is not stored: the learner supplies it, by fitting nothing."""
        meta, classes = trained.meta, trained.preprocessing.targets.classes
        shape = (
            (meta.problem.features,) if meta.learner.shares_encoder else trained.preprocessing.inputs.shape
        )
        targets = torch.zeros(1, 1, dtype=torch.long if classes else torch.float32)
        nothing = Examples.of(torch.zeros(1, 1, *shape), targets, targets > 0, len(classes or ()))
        with torch.no_grad():
            return replace(
                meta.fit(nothing.to(meta.device)), tensors=under("fit", self.tensors), converged=None
            )


@dataclass(frozen=True)
class _Answers:
    """For each query: its task's position, its raw outputs and its strangeness."""

    tasks: np.ndarray
    outputs: Tensor
    distances: Tensor
    unreadable: dict[int, str]


class Model:
    """Made by `Run.adapt` or `taskwise.load`. No prediction depends on the other queries.

    Inputs are a DataFrame or a table's path; image paths, folders or PIL images; or an array. A table's
    rows are routed by its task column, and for arrays `tasks` does that.

    Attributes:
        notes: What the policy chose, which examples it distrusts, and the leave-one-out error.
    """

    def __init__(self, trained: Trained, adapted: Adapted, notes: Notes) -> None:
        self._trained, self._adapted, self.notes = trained, adapted, notes
        self._targets = trained.preprocessing.targets

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        if self._targets.classes is None:
            raise AttributeError("This model predicts numbers, so it has no classes.")
        return self._targets.labels()

    @property
    def tasks_(self) -> list[str]:
        return list(self._adapted.tasks)

    def predict(self, inputs: Any, *, tasks: Any = None) -> np.ndarray:
        return self._predictions(self._all_answers(inputs, tasks))

    def predict_proba(self, inputs: Any, *, tasks: Any = None) -> np.ndarray:
        """(n, classes) calibrated probabilities."""
        self._require(classes=True, what="predict_proba")
        return self._probabilities(self._all_answers(inputs, tasks)).numpy()

    def predict_interval(self, inputs: Any, level: float = 0.9, *, tasks: Any = None) -> np.ndarray:
        """(n, 2) lower and upper ends, which held this share of the truths on held-out tasks."""
        self._require(classes=False, what="predict_interval")
        return self._intervals(self._all_answers(inputs, tasks), level)

    def predict_table(
        self, inputs: Any, *, level: float = 0.9, sets: bool = False, abstain: bool = False, tasks: Any = None
    ) -> pd.DataFrame:
        """What `taskwise predict` writes: the inputs, `prediction`, and `confidence` or `lower` and `upper`.

        Args:
            sets: Add `set`, the labels among which the truth is with probability `level`, joined by `|`.
            abstain: Answer "none of these" for an input that is further from every class than a share
                `level` of true members are.
        """
        checked(level)
        if sets or abstain:
            self._require(classes=True, what="--sets or --abstain")
        queries = Queries.of(inputs, self._trained, tasks)
        answers = self._answers(queries)
        found = pd.DataFrame({"prediction": self._predictions(answers)})
        if self._targets.classes is None:
            known = self._trained.calibration is not None
            found[["lower", "upper"]] = self._intervals(answers, level) if known else np.nan
        else:
            probabilities = self._probabilities(answers)
            found["confidence"] = probabilities.amax(1).numpy()
            if sets:
                members = in_set(probabilities, self._calibrated("error_at", level)[answers.tasks, None])
                distinct, which = np.unique(members.numpy(), axis=0, return_inverse=True)
                found["set"] = np.array(["|".join(map(str, self.classes_[row])) for row in distinct])[which]
            if abstain:
                strange = (answers.distances > self._calibrated("distance_at", level)[answers.tasks]).numpy()
                found["prediction"] = found["prediction"].astype(object).mask(strange, NONE_OF_THESE)
                found.loc[strange, "confidence"] = np.nan
        if answers.unreadable:
            found = (
                found.astype({"prediction": object}).drop(index=list(answers.unreadable)).reindex(found.index)
            )
            found["problem"] = pd.Series(
                {row: f"unreadable: {why}" for row, why in answers.unreadable.items()}
            )
        taken = {name: f"input_{name}" for name in found.columns}
        return pd.concat([queries.shown.rename(columns=taken), found.set_axis(queries.shown.index)], axis=1)

    def save(self, path: str | Path) -> None:
        manifest = {
            **self._trained.manifest(),
            "tasks": self._adapted.tasks,
            "notes": self.notes.model_dump(),
        }
        tensors = prefixed("meta", self._trained.meta.state_dict()) | prefixed("tasks", self._adapted.tensors)
        with atomic_folder(Path(path)) as partial:
            write_folder(partial, "model", manifest, tensors)

    def export(self, path: str | Path) -> None:
        """Write one ONNX file that predicts without taskwise or PyTorch. See docs/formats.md."""
        from taskwise.inference.export import export

        export(self._trained, self._adapted.tasks, self._predictor, self._export_scales(), Path(path))

    @classmethod
    def load(cls, folder: Path, loading: Loading) -> Self:
        manifest, tensors = read_folder(folder, "model")
        own = {name: tensor.to(loading.device) for name, tensor in under("tasks", tensors).items()}
        trained = Trained.restored(manifest, under("meta", tensors), loading)
        return cls(trained, Adapted(manifest["tasks"], own), Notes.model_validate(manifest["notes"]))

    def __str__(self) -> str:
        calibration, count = self._trained.calibration, len(self._adapted.tasks)
        what = f"{count:,} tasks" if count > 1 else "one task"
        if self._targets.classes:
            what += f" with the classes {listing(self._targets.classes, 8)}"
        how = "is not calibrated" if calibration is None else "is calibrated on held-out tasks"
        if calibration is not None and calibration.rough:
            how = "is rough: with no held-out tasks, it is calibrated on the support by leave-one-out"
        return f"Adapted to {what}.\n{self.notes}\nUncertainty {how}."

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    @cached_property
    def _predictor(self) -> Predictor:
        return self._adapted.predictor(self._trained)

    def _require(self, classes: bool, what: str) -> None:
        if classes and self._targets.classes is None:
            raise TaskwiseError(
                f"This model predicts numbers, and {what} is for classes. It gives intervals."
            )
        if not classes and self._targets.classes is not None:
            raise TaskwiseError(f"This model predicts classes, and {what} is for numbers. Use predict_proba.")

    def _all_answers(self, inputs: Any, tasks: Any) -> _Answers:
        queries = Queries.of(inputs, self._trained, tasks)
        answers = self._answers(queries)
        for row, cause in answers.unreadable.items():
            name = queries.inputs.name(row)
            raise TaskwiseError(
                f"Cannot read {name}: {cause}. Leave it out, or use predict_table, which marks it."
            )
        return answers

    @torch.no_grad()
    def _answers(self, queries: Queries) -> _Answers:
        features, unreadable = features_of(self._trained, queries.inputs)
        tasks, device = self._routed(queries.tasks, len(features)), self._trained.meta.device
        outputs = torch.zeros(len(features), len(self._targets.classes or [0]), dtype=torch.float64)
        distances, most = torch.zeros(len(features)), max(1, _NUMBERS // max(features[0].numel(), 32))
        present, codes = np.unique_inverse(tasks)
        pieces = [
            rows[n : n + most] for rows in group_rows(codes, len(present)) for n in range(0, len(rows), most)
        ]
        for _, rows, mask in padded(pieces, most):
            which, x = torch.from_numpy(tasks[rows[:, 0]]).to(device), features[rows]
            x[~mask] = 0
            outputs[rows[mask]] = _precisely(self._predictor[which], x.to(device)).cpu()[mask].double()
            if self._targets.classes:
                distances[rows[mask]] = strangeness(
                    self._adapted.tensors["centres"][which], x.to(device)
                ).cpu()[mask]
        if not outputs.isfinite().all():
            raise TaskwiseError("Some predictions are not finite. Check the inputs for huge values.")
        return _Answers(tasks, outputs, distances, unreadable)

    def _routed(self, names: Any, count: int) -> np.ndarray:
        known = self._adapted.tasks
        if known == [ONE_TASK] or (names is None and len(known) == 1):
            return np.zeros(count, int)
        if names is None or len(names) != count:
            column = self._trained.config.data.task or "task"
            raise TaskwiseError(
                f"This model holds {len(known)} tasks. Name each row's in the column {column!r}."
            )
        text = as_text(pd.Series(names), keep_words=True)
        places = pd.Index(known, dtype="str").get_indexer(text)
        if (places < 0).any():
            strangers = text[places < 0].fillna("(empty)").unique()
            warn(f"These tasks had no support rows, and get the prior's predictions: {listing(strangers)}.")
        return np.where(places < 0, len(known), places)

    def _calibrated(self, figure: str, *arguments: float) -> Tensor:
        """For each task, that figure of the calibration for the nearest size of task."""
        calibration = self._trained.calibration
        if calibration is None:
            raise TaskwiseError(
                "This needs calibration, for which there were too few examples. Give two of each."
            )
        sizes, which = self._adapted.tensors["shots"].cpu().unique(return_inverse=True)
        found = [
            getattr(calibration.nearest(n, len(self._targets.classes or [0])), figure) for n in sizes.tolist()
        ]
        return torch.tensor(
            [value(*arguments) if arguments else value for value in found], dtype=torch.float64
        )[which]

    def _export_scales(self) -> Tensor | None:
        if self._trained.calibration is None:
            return None
        return self._calibrated("temperature") if self._targets.classes else self._calibrated("error_at", 0.9)

    def _predictions(self, answers: _Answers) -> np.ndarray:
        if self._targets.classes is None:
            return answers.outputs[:, 0].numpy() * self._targets.scale + self._targets.mean
        return self.classes_[answers.outputs.argmax(1).numpy()]

    def _probabilities(self, answers: _Answers) -> Tensor:
        if self._trained.calibration is None:
            return answers.outputs.softmax(1)
        return (answers.outputs * self._calibrated("temperature")[answers.tasks, None]).softmax(1)

    def _intervals(self, answers: _Answers, level: float) -> np.ndarray:
        half = self._calibrated("error_at", level)[answers.tasks, None].numpy()
        return self._predictions(answers)[:, None] + half * [-1, 1]


def _precisely(predictor: Predictor, features: Tensor) -> Tensor:
    """A linear head costs little in double precision, where the size of the batch leaves no trace."""
    if set(predictor.tensors) - {"weight", "bias"}:
        return predictor(features)
    return predictor.forward({name: precise(t) for name, t in predictor.tensors.items()}, precise(features))
