"""A run with several targets: one `Run` for each, and the coupling between them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd

from taskwise.api.run import Run
from taskwise.candidates.restoring import Loading
from taskwise.compute.console import note
from taskwise.config.options import Overrides, listed
from taskwise.data.collection import Collection
from taskwise.data.reading import read
from taskwise.diagnosis.replay import USUAL_TRIALS, replay_objectives, require_trials
from taskwise.errors import TaskwiseError, listing, quietly
from taskwise.evaluation.regret import Replay
from taskwise.joint.coupling import Coupling
from taskwise.joint.gains import Trials
from taskwise.joint.held_out import HeldOut
from taskwise.joint.model import JointModel
from taskwise.joint.results import JointEvaluation, JointExplanation, correlation_table
from taskwise.joint.roles import Roles
from taskwise.joint.table import JointTable
from taskwise.models.trained import Trained
from taskwise.storage import atomic_folder, read_folder, write_folder
from taskwise.training.workspace import Workspace

_OF_EPISODES = ("shots", "queries", "episodes", "label_noise")


class JointRun:
    """What `fit` learned of several targets. The arguments of its methods are those of `Run`'s.

    Attributes:
        alone: Each target's own `Run`, which knows nothing of the others.
    """

    def __init__(
        self, alone: Mapping[str, Run], coupling: Coupling, path: str | None, table: JointTable | None = None
    ) -> None:
        self.alone, self._coupling, self._path, self._table = dict(alone), coupling, path, table

    @classmethod
    def fit(cls, table: JointTable, fit_one: Callable[..., Run], space: Workspace) -> Self:
        """Fit each target with `fit_one`, which takes the arguments of `fit`, and then the coupling.

        The targets of a search are not coupled, as each task has its scores on a scale of its own.
        """
        alone, roles = {}, Roles(list(table.targets), table.goals)
        for number, target in enumerate(table.targets, 1):
            note(f"Target {number} of {len(table.targets)}: {target}.")
            folder = space.within(f"target{number}")
            alone[target] = fit_one(table.of(target), **roles.arguments(target), **folder.as_out())
        models = {target: run._models() for target, run in alone.items()}
        coupling = Coupling.independent(len(alone)) if roles.goals else HeldOut.of(table, models).coupling()
        run = cls(alone, coupling, table.path, table)
        space.finish(run._write_coupling)
        return run

    @property
    def goals_(self) -> dict[str, str]:
        """The goal of each objective. There are none unless the run was fitted for a search."""
        return dict(Roles.of(run.config.data for run in self.alone.values()).goals)

    @property
    def correlations(self) -> pd.DataFrame:
        """For each pair of targets, the correlation of the tasks' levels, their slopes, and the noise."""
        return correlation_table(self._coupling, list(self.alone), self._first._record.trained.format)

    def evaluate(self, data: Any = None, *, set: Overrides = (), **options: Any) -> JointEvaluation | Replay:
        """Score each target's own run on tasks that it never saw, and measure what the other targets add.

        A search is replayed instead, for all of its objectives together, unless episodes are asked for.
        """
        _refuse_other_columns(options.get("text"), options.get("target"))
        table, is_new = self._read(data, set)
        on_episodes = options.get("diagnose") or any(options.get(name) is not None for name in _OF_EPISODES)
        if self.goals_ and not on_episodes:
            return self._replay(table, is_new, options.get("trials"), set)
        alone = {
            target: run.evaluate(table.of(target) if is_new else None, set=set, **options)
            for target, run in self.alone.items()
        }
        gains = self._gains(table, is_new, set, options.get("shots"), options.get("seed", 0))
        return JointEvaluation(alone, gains)

    def gains(self) -> pd.DataFrame:
        """Measure only the `gains` of `evaluate`, on the tasks that `fit` held out."""
        return self._gains(self._training_table(), is_new=False)

    def explain(self, data: Any = None, *, set: Overrides = ()) -> JointExplanation:
        """Explain each target's own run, and say how the targets' errors are correlated."""
        table, is_new = self._read(data, set)
        alone = {
            target: run.explain(table.of(target) if is_new else None, set=set)
            for target, run in self.alone.items()
        }
        return JointExplanation(alone, self.correlations)

    def adapt(
        self,
        support: Any = None,
        *,
        text: str | Iterable[str] = (),
        target: str | None = None,
        unlabelled: Any = None,
        set: Overrides = (),
    ) -> JointModel:
        """Learn new tasks from a few rows. A row, a task or the whole table may lack any of the targets."""
        _refuse_other_columns(text, target)
        if unlabelled is not None:
            raise TaskwiseError(
                "Unlabelled examples help to place classes, and these targets are numbers. Drop them."
            )
        prior = JointModel.prior(self._trained, self._coupling)
        return prior if support is None else prior.update(support, set=set)

    def predict_partitioned(self, support: Any, queries: Any, *, set: Overrides = (), **options: Any) -> Any:
        """Give `adapt(support).predict_table(queries)` as a lazy Dask frame."""
        from taskwise.distributed.predicting import predict_partitioned  # Dask is an extra

        return predict_partitioned(self.as_model(), support, queries, set, **options)

    def as_model(self) -> JointModel:
        """What predicts without any support."""
        return self.adapt()

    def require_finite(self) -> None:
        """Raise a `TaskwiseError` if the loss of any target's training stopped being finite."""
        for run in self.alone.values():
            run.require_finite()

    def save(self, path: str | Path) -> None:
        """Write the run as a new folder at `path`, with a folder in it for each target's own run."""
        with atomic_folder(Path(path)) as partial:
            for number, run in enumerate(self.alone.values(), 1):
                run.save(partial / f"target{number}")
            self._write_coupling(partial)

    @classmethod
    def load(cls, folder: Path, loading: Loading) -> Self:
        """Open a run's `folder`, rebuilding it as `loading` says. Users call `taskwise.load`."""
        manifest, tensors = read_folder(folder, "joint-run")
        targets = enumerate(manifest["targets"], 1)
        alone = {target: Run.load(folder / f"target{number}", loading) for number, target in targets}
        return cls(alone, Coupling(**tensors), manifest["table"])

    def __repr__(self) -> str:
        return f"JointRun({listing(self.alone)}, on {self._path})"

    @property
    def _first(self) -> Run:
        return next(iter(self.alone.values()))

    @property
    def _trained(self) -> dict[str, Trained]:
        return {target: run._record.trained for target, run in self.alone.items()}

    def _write_coupling(self, folder: Path) -> None:
        write_folder(
            folder, "joint-run", {"targets": list(self.alone), "table": self._path}, vars(self._coupling)
        )

    def _read(self, data: Any, set: Overrides) -> tuple[JointTable, bool]:
        """Return the given table or else the training table, and whether it is new."""
        if data is None:
            return self._training_table(), False
        table = JointTable.labelled(data, (run.config.data for run in self.alone.values()))
        if absent := [target for target in self.alone if not table.filled(target).any()]:
            raise TaskwiseError(
                f"This table has no value of {listing(absent)}. Give one that has all targets."
            )
        if self._recognises(table, set):
            return table, False
        with suppress(TaskwiseError):  # the baselines of new tasks are fitted to it, if it can be had
            self._training_table()
        return table, True

    def _recognises(self, table: JointTable, set: Overrides = ()) -> bool:
        """Whether this is the training table, of which each target's run then keeps its rows."""
        with quietly():
            return all(
                run._data.read_new(table.of(target), self._trained[target].with_read_options(set).reading())
                is None
                for target, run in self.alone.items()
            )

    def _training_table(self) -> JointTable:
        if (table := self._table) is None:
            if self._path is None or not Path(self._path).exists():
                gone = (
                    f"{self._path} is not there any more" if self._path else "it was fitted on data in memory"
                )
                raise TaskwiseError(
                    f"A run stores no rows, and {gone}. Pass that data, or new data, as DATA."
                )
            with quietly():
                table = JointTable.labelled(self._path, (run.config.data for run in self.alone.values()))
        if not self._recognises(table):
            raise TaskwiseError(
                f"{self._path} has changed since this run was fitted, so its held-out tasks are not known. "
                "Restore it, fit again, or pass other data as DATA."
            )
        self._table = table
        return table

    def _replay(self, table: JointTable, is_new: bool, trials: int | None, set: Overrides) -> Replay:
        runs, trials = [self.alone[name] for name in self.goals_], USUAL_TRIALS if trials is None else trials
        require_trials(runs[0]._record.trained, trials)
        if not is_new:
            folds = [
                models
                for models in zip(*(run._models() for run in runs), strict=True)
                if models[0].split.test
            ]
            return replay_objectives(folds, [run._training_data() for run in runs], trials, is_new)
        own = [run._record.trained.with_read_options(set) for run in runs]
        data = [
            read(table.of(name), each.reading(), training=False)
            for name, each in zip(self.goals_, own, strict=True)
        ]
        unseen = runs[0]._data.unseen(data[0], own[0])
        assert isinstance(unseen, Collection)
        rows = data[0].inputs.index.get_indexer(unseen.inputs.index)
        return replay_objectives([own], [each[rows] for each in data], trials, is_new)

    def _gains(
        self, table: JointTable, is_new: bool, set: Overrides = (), shots: int | None = None, seed: int = 0
    ) -> pd.DataFrame:
        if self.goals_:
            return pd.DataFrame()
        models = {t: [each.with_read_options(set) for each in run._models()] for t, run in self.alone.items()}
        trials = Trials(table, shots, seed)
        with quietly():  # scoring each target by itself has read these rows before
            if not is_new:
                return trials.of_held_out(models, {t: run._training_data() for t, run in self.alone.items()})
            own = {target: each[0] for target, each in models.items()}
            new = {
                target: run._data.unseen(
                    read(table.of(target), own[target].reading(), training=False), own[target]
                )
                for target, run in self.alone.items()
            }
            return trials.of_new(own, self._coupling, new)


def _refuse_other_columns(text: Any, target: str | None) -> None:
    if listed(text) or target is not None:
        raise TaskwiseError(
            "A run with several targets takes its columns as named in training. Drop --text and --target."
        )
