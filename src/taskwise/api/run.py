"""A run: what `fit` learned, ready to be evaluated, adapted and saved."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from taskwise.api.training_data import TrainingData
from taskwise.candidates.restoring import Loading
from taskwise.config import Config, Settings
from taskwise.config.options import Overrides, listed
from taskwise.data.copies import Sketch
from taskwise.data.reading import Data
from taskwise.data.task_keys import ONE_TASK
from taskwise.diagnosis.replay import USUAL_TRIALS, replay_held_out, replay_new, require_trials
from taskwise.diagnosis.scoring import evaluate_on
from taskwise.domains.record import DomainRecord
from taskwise.errors import TaskwiseError
from taskwise.evaluation import Evaluation
from taskwise.evaluation.scoring import Request, held_out
from taskwise.fitting.record import EpisodicRecord
from taskwise.inference.adapted import Adapted
from taskwise.inference.model import Model
from taskwise.inference.support import Support
from taskwise.likelihoods import NewClasses
from taskwise.models.method import Method
from taskwise.models.trained import Trained
from taskwise.storage import atomic_folder, read_folder, write_folder
from taskwise.storage.folders import prefixed, under

if TYPE_CHECKING:
    import dask.dataframe as dd

    from taskwise.diagnosis.explanation import RunExplanation


class Run:
    """What was learned from many tasks. `taskwise.fit` makes one, and `taskwise.load` opens one.

    >>> import taskwise
    >>> run = taskwise.fit("sine", steps=20)
    >>> run.evaluate(episodes=20).metric
    'mse'
    """

    def __init__(self, record: EpisodicRecord | DomainRecord, data: TrainingData, request: Settings) -> None:
        self._record, self._data, self._request = record, data, request

    @property
    def config(self) -> Config:
        """Every setting, with the defaults filled in."""
        return self._record.trained.config

    @property
    def metalearner(self) -> Method:
        """The trained PyTorch module: a `MetaLearner`, or a blend that has one for each of its `members`."""
        return self._record.trained.method

    @property
    def history(self) -> pd.DataFrame:
        """The training loss and the validation error, with a row for each check."""
        return self._record.outcome.table()

    def evaluate(
        self,
        data: Any = None,
        *,
        text: str | Iterable[str] = (),
        target: str | None = None,
        ways: int | None = None,
        shots: int | None = None,
        queries: int | None = None,
        episodes: int | None = None,
        trials: int | None = None,
        seed: int = 0,
        within_group: bool | None = None,
        label_noise: float | None = None,
        diagnose: bool = False,
        retrain: bool = False,
        set: Overrides = (),
    ) -> Evaluation:
        """Score the run on tasks that it never saw, beside baselines on the same episodes.

        The episodes' shape defaults to the one that `fit` validated on. A forecast is scored with each
        task's whole history, unless `shots` is given.

        Args:
            data: New tasks, in any form that `fit` takes. By default, those that `fit` held out.
            text: The column of texts in `data`, where it is not named as in training.
            target: The column of labels in `data`, likewise.
            ways: The number of classes in an episode.
            shots: The number of support examples for each class, or for each task of a table.
            queries: The number of examples to predict, counted as the shots are.
            episodes: How many episodes to score. The default is 1,000.
            trials: For a run with a goal, replay so many trials of the search, and score its regret. Such
                a run replays 30 unless episodes are asked for, as with `shots` or `diagnose`.
            seed: The same seed gives the same episodes.
            within_group: Whether to draw an episode's classes from one group, such as an alphabet.
            label_noise: The share of support labels to corrupt.
            diagnose: Also measure the generalisation gap, the bounds and their ingredients.
            retrain: With `diagnose`, measure outer stability even if retraining takes over a minute.
            set: How the data is spelled, where it leaves that open, as in `{"data.decimal": ","}`.
        """
        record = self._record
        on_episodes = diagnose or any(given is not None for given in (shots, queries, episodes, label_noise))
        if trials is not None and on_episodes:
            raise TaskwiseError("--trials replays a search, which has no episodes. Give it by itself.")
        if trials is not None or not (on_episodes or record.trained.scenario.on_episodes):
            return self._replay(data, USUAL_TRIALS if trials is None else trials, set)
        if isinstance(record, DomainRecord) and data is not None and diagnose:
            raise TaskwiseError(
                "A domain run is diagnosed on its own domains. Leave out DATA, or --diagnose."
            )
        if isinstance(record, DomainRecord) and data is None:
            return record.evaluation()
        shape = {"ways": ways, "shots": shots, "queries": queries, "label_noise": label_noise}
        request = Request.of(self.config, shape | {"within_group": within_group}, episodes, seed)
        new = self._data.read_new(
            data, record.trained.with_columns(listed(text), target).with_read_options(set).reading()
        )
        if new is not None:
            unseen = new if isinstance(record, DomainRecord) else self._data.unseen(new, record.trained)
            result = evaluate_on(
                self._models(), unseen, self._data.for_baselines(new, self.config.data), request
            )
        elif isinstance(record, EpisodicRecord):
            result = held_out(record.tested, self._training_data(), request)
        else:
            result = record.evaluation()
        if not diagnose or isinstance(record, DomainRecord):
            return result
        from taskwise.diagnosis.gap import diagnosed  # the theory is slow to import

        return diagnosed(result, record, self._training_data(), new, request, retrain or None)

    def explain(self, data: Any = None, *, set: Overrides = ()) -> "RunExplanation":
        """Say which columns matter, how much the tasks differ, and what each further example buys.

        The result prints as a few paragraphs, and has DataFrames as attributes.

        Args:
            data: The data that the run was fitted on, if it is not where it was.
            set: How that data is spelled, as for `evaluate`.
        """
        from taskwise.diagnosis.explanation import explain_run  # the theory is slow to import
        from taskwise.diagnosis.inspection import Inspection

        if isinstance(self._record, DomainRecord):
            raise TaskwiseError(
                "A run of domains has no tasks or columns to explain. Use taskwise report RUN, or adapt it "
                "and explain the model."
            )
        if self._data.read_new(data, self._record.trained.with_read_options(set).reading()) is not None:
            raise TaskwiseError(
                "A run is explained on the data that it was fitted on, and this differs. Pass that data or, "
                "to explain the predictions of these rows, a model that adapt made."
            )
        return explain_run(Inspection(self._record, self._training_data()))

    def adapt(
        self,
        support: Any = None,
        *,
        text: str | Iterable[str] = (),
        target: str | None = None,
        unlabelled: Any = None,
        set: Overrides = (),
    ) -> Model:
        """Learn new tasks from a few labelled examples.

        Args:
            support: A table or a DataFrame, a folder with a folder for each class, or `(inputs, labels)`.
                Without it, the model predicts from the prior until `Model.update` gives it examples.
            text: The table's column of texts, where it is not named as in training.
            target: The table's column of labels, likewise.
            unlabelled: Texts or images without labels, in any form that `Model.predict` takes. They help to
                place the classes, and are left out if the labelled examples are then predicted worse.
            set: How the data is spelled, where it leaves that open, as in `{"data.decimal": ","}`.
        """
        trained = self._record.trained.with_columns(listed(text), target)
        examples = (
            Support.empty(trained)
            if support is None
            else Support.read(trained.with_read_options(set), support)
        )
        return Model.of(trained, examples.with_unlabelled(trained, unlabelled))

    def predict_partitioned(
        self, support: Any, queries: Any, *, set: Overrides = (), **options: Any
    ) -> "dd.DataFrame":
        """Give `adapt(support).predict_table(queries)` as a lazy Dask frame, for tables too large for memory.

        The rows are shuffled by task, and each partition adapts and predicts by itself. The answers come in
        the queries' order, with their index. It needs the `dask` extra. See docs/scaling.md.

        Args:
            support: The labelled rows, as a Dask frame or a folder of Parquet files.
            queries: The rows to predict, likewise.
            set: How the data is spelled, as for `adapt`.
            options: The other arguments of `Model.predict_table`, except `total_by` and `tasks`.
        """
        from taskwise.distributed.predicting import predict_partitioned  # Dask is an extra

        return predict_partitioned(self.as_model(), support, queries, set, **options)

    def as_model(self) -> Model:
        """What predicts without any support: the prior or, after `fit_domains`, the shared head."""
        record = self._record
        if not isinstance(record, DomainRecord) or (head := record.findings.head) is None:
            return self.adapt()
        trained = record.trained.with_likelihood(NewClasses(classes=head.classes))
        tensors = {name: tensor.to(trained.method.device) for name, tensor in record.head.items()}
        return Model(replace(trained, calibration=head.calibration), Adapted([ONE_TASK], tensors))

    def require_finite(self) -> None:
        """Raise a `TaskwiseError` if training ended early because its loss stopped being finite."""
        if self._record.outcome.diverged[0]:
            raise TaskwiseError(self._record.outcome.divergence())

    def save(self, path: str | Path) -> None:
        """Write the run as a new folder at `path`, whole or not at all. It holds none of the data."""
        with atomic_folder(Path(path)) as partial:
            self.write(partial)

    def write(self, folder: Path) -> None:
        """Write the run's files into an existing `folder`."""
        record = self._record
        origin = {"path": self._data.path, "fingerprint": self._data.fingerprint}
        common = {"data": origin, "request": self._request, "outcome": asdict(record.outcome)}
        tensors = prefixed("meta", record.trained.method.state_dict()) | record.tensors()
        if isinstance(record, EpisodicRecord) and (sketch := self._data.sketched(record.trained)):
            tensors |= prefixed("sketch", sketch.tensors())
        write_folder(folder, "run", record.trained.manifest() | common | record.manifest(), tensors)

    @classmethod
    def load(cls, folder: Path, loading: Loading) -> Self:
        """Open a run's `folder`, rebuilding it as `loading` says. Users call `taskwise.load`."""
        manifest, tensors = read_folder(folder, "run")
        record: EpisodicRecord | DomainRecord
        if manifest.get("domains"):
            record = DomainRecord.restored(manifest, tensors, loading.restore(manifest, tensors, "meta"))
        else:
            record = EpisodicRecord.restored(manifest, tensors, loading)
        sketch = Sketch.restored(under("sketch", tensors))
        return cls(record, TrainingData(**manifest["data"], sketch=sketch), manifest["request"])

    def __repr__(self) -> str:
        config = self.config
        return (
            f"Run({config.encoder.name}, {config.policy.name}, {config.learner.name}, on {self._data.path})"
        )

    def _models(self) -> list[Trained]:
        """Return the run's own model, and then its folds', of which the last has the latest origin."""
        record = self._record
        return [record.trained, *reversed(record.folds if isinstance(record, EpisodicRecord) else [])]

    def _replay(self, data: Any, trials: int, set: Overrides) -> Evaluation:
        record = self._record
        require_trials(record.trained, trials)
        if (new := self._data.read_new(data, record.trained.with_read_options(set).reading())) is not None:
            return replay_new(record.trained, self._data.unseen(new, record.trained), trials)
        assert isinstance(record, EpisodicRecord)
        return replay_held_out(record.tested, self._training_data(), trials)

    def _training_data(self) -> Data:
        return self._data.examples(self.config.data)
