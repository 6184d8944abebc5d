"""A run: what `fit` learned, ready to be evaluated, adapted and saved."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from taskwise.api.evaluating import Request, evaluate_on, held_out, on_targets
from taskwise.config import Config, Settings
from taskwise.data.collection import Collection
from taskwise.data.reading import is_family, read
from taskwise.data.splits import usable
from taskwise.data.tables.collect import ONE_TASK
from taskwise.data.targets import Targets
from taskwise.errors import TaskwiseError, quietly, warn
from taskwise.evaluation import Calibration, Evaluation
from taskwise.fitting.choosing import Selected
from taskwise.inference.adapting import adapt_to
from taskwise.inference.model import Adapted, Model
from taskwise.inference.notes import Notes
from taskwise.metalearner import MetaLearner
from taskwise.storage import atomic_folder, read_folder, write_folder
from taskwise.storage.folders import prefixed, under
from taskwise.trained import Loading, Trained
from taskwise.training import Outcome


@dataclass(frozen=True)
class Origin:
    """Where a run's data is, if it came from a path or a name, and its fingerprint. Never its rows."""

    path: str | None
    fingerprint: str


class Run:
    """Made by `taskwise.fit` or `taskwise.load`."""

    def __init__(
        self, selected: Selected, origin: Origin, request: Settings, data: Collection | None = None
    ) -> None:
        self._selected, self._origin, self._request, self._data = selected, origin, request, data

    @property
    def config(self) -> Config:
        """Every setting, with the defaults filled in."""
        return self._selected.trained.config

    @property
    def metalearner(self) -> MetaLearner:
        """The trained PyTorch module."""
        return self._selected.trained.meta

    @property
    def history(self) -> pd.DataFrame:
        """A row for each validation check."""
        return self._selected.outcome.table()

    def evaluate(
        self,
        data: Any = None,
        *,
        ways: int | None = None,
        shots: int | None = None,
        queries: int | None = None,
        episodes: int | None = None,
        seed: int = 0,
        within_group: bool | None = None,
        label_noise: float | None = None,
        diagnose: bool = False,
        retrain: bool = False,
    ) -> Evaluation:
        """Score on new tasks, beside baselines. Without `data`, on the tasks that `fit` held out.

        The episodes' shape defaults to the one that `fit` validated on, and their number to 1,000.

        Args:
            diagnose: Also measure the generalisation gap, the bounds and their ingredients.
            retrain: With `diagnose`, measure outer stability even if retraining takes over a minute.
        """
        if self._selected.domains is not None and (data is None or diagnose):
            return on_targets(self._selected)
        asked = {"ways": ways, "shots": shots, "queries": queries, "label_noise": label_noise}
        request = Request.of(self.config, asked | {"within_group": within_group}, episodes, seed)
        new = None if data is None or self._is_origin(data) else self._read(data)
        if isinstance(new, Collection) and new.fingerprint == self._origin.fingerprint:
            self._data, new = usable(new), None
        if new is None:
            result = held_out(self._selected, self._training_data(), request)
        else:
            result = evaluate_on(self._selected.trained, new, self._training_data_if_needed(new), request)
        if not diagnose:
            return result
        from taskwise.diagnosis.gap import diagnosed

        return diagnosed(result, self._selected, self._training_data(), new, request, retrain or None)

    def adapt(self, support: Any) -> Model:
        """Learn new tasks from a few examples: a table or DataFrame, a folder, or `(inputs, labels)`."""
        return adapt_to(self._selected.trained, support)

    def as_model(self) -> Model:
        """For a run of `fit_domains` with a shared head: that classifier, which needs no support."""
        trained, head = self._selected.trained, (self._selected.domains or {}).get("head")
        if head is None:
            raise TaskwiseError(
                "This run is not adapted to a task yet. First: taskwise adapt RUN SUPPORT --out MODEL"
            )
        preprocessing = trained.preprocessing.model_copy(update={"targets": Targets(classes=head["classes"])})
        trained = replace(
            trained, preprocessing=preprocessing, calibration=Calibration.model_validate(head["calibration"])
        )
        tensors = {name: t.to(trained.meta.device) for name, t in under("tasks", self._selected.head).items()}
        return Model(trained, Adapted([ONE_TASK], tensors), Notes())

    def require_finite(self) -> None:
        """Raise if training ended early because its loss stopped being finite."""
        if self._selected.outcome.diverged[0]:
            raise TaskwiseError(self._selected.outcome.divergence())

    def save(self, path: str | Path) -> None:
        with atomic_folder(Path(path)) as partial:
            self.write(partial)

    def write(self, folder: Path) -> None:
        selected = self._selected
        manifest = {
            **selected.trained.manifest(),
            "data": asdict(self._origin),
            "request": self._request,
            "outcome": asdict(selected.outcome),
            "candidates": selected.errors,
            "folds": [fold.manifest() for fold in selected.folds],
            "domains": selected.domains,
        }
        tensors = prefixed("meta", selected.trained.meta.state_dict()) | prefixed("head", selected.head)
        for number, fold in enumerate(selected.folds):
            tensors |= prefixed(f"fold{number}", fold.meta.state_dict())
        write_folder(folder, "run", manifest, tensors)

    @classmethod
    def load(cls, folder: Path, loading: Loading) -> Self:
        manifest, tensors = read_folder(folder, "run")
        folds = enumerate(manifest["folds"])
        selected = Selected(
            Trained.restored(manifest, under("meta", tensors), loading),
            Outcome(**manifest["outcome"]),
            manifest["candidates"],
            [Trained.restored(own, under(f"fold{number}", tensors), loading) for number, own in folds],
            manifest["domains"],
            under("head", tensors),
        )
        return cls(selected, Origin(**manifest["data"]), manifest["request"])

    def __repr__(self) -> str:
        config = self.config
        return (
            f"Run({config.encoder.name}, {config.policy.name}, {config.learner.name}, on {self._origin.path})"
        )

    def _is_origin(self, data: Any) -> bool:
        if not isinstance(data, str | Path) or is_family(data):
            return False
        own = self._origin.path
        return own is not None and Path(data).is_dir() and Path(data).resolve() == Path(own).resolve()

    def _read(self, data: Any) -> Collection | str:
        return data if is_family(data) else read(data, self._selected.trained.reading(), training=False)

    def _training_data(self) -> Collection | str:
        path = self._origin.path
        if path is not None and is_family(path):
            return path
        if self._data is None:
            if path is None or not Path(path).exists():
                gone = f"{path} is not there any more" if path else "it was fitted on data in memory"
                raise TaskwiseError(
                    f"A run stores no rows, and {gone}. Pass that data, or new data, as DATA."
                )
            with quietly():
                data = read(path, self.config.data)
                if data.fingerprint != self._origin.fingerprint:
                    raise TaskwiseError(
                        f"{path} has changed since this run was fitted, so its held-out tasks are not known. "
                        "Restore it, fit again, or pass other data as DATA."
                    )
                self._data = usable(data)
        return self._data

    def _training_data_if_needed(self, new: Collection | str) -> Collection | None:
        if isinstance(new, str) or new.tasks is None:
            return None
        try:
            data = self._training_data()
        except TaskwiseError:
            warn("The data that this run was fitted on is gone or changed, so there are no pooled baselines.")
            return None
        return None if isinstance(data, str) else data
