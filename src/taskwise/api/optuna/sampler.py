"""An Optuna sampler that starts from what earlier studies found."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from taskwise.api.loading import as_run
from taskwise.api.optuna.planner import Planner
from taskwise.api.optuna.space import as_table, as_value, column_of, unseen_values
from taskwise.api.run import Run
from taskwise.compute.randomness import generator
from taskwise.data.tables.format import TableFormat
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.search.trials import history_of

_DIRECTIONS = {"maximise": StudyDirection.MAXIMIZE, "minimise": StudyDirection.MINIMIZE}


@dataclass(frozen=True)
class _Plan:
    """The row that a running trial is to get, and the distributions that it was drawn under."""

    row: pd.Series
    space: Mapping[str, BaseDistribution]


class OptunaSampler(BaseSampler):
    """Chooses each trial's parameters as `Model.suggest` would, with the study's trials as the support.

    Failed and pruned trials count as worse than any complete one, and new trials keep away from those
    that are still running. A parameter that the run has never seen, or one with a choice that it has never
    seen, goes to `fallback`, with a warning.

    Args:
        run: A run that was fitted with a goal on earlier trials, or its folder. Its columns are named
            after the parameters, with or without the `params_` of `Study.trials_dataframe`.
        seed: The same seed gives the same study, as long as its trials run one at a time.
        fallback: The sampler for the other parameters. The default is Optuna's own, TPE.
    """

    def __init__(
        self, run: Run | str | Path, *, seed: int | None = None, fallback: BaseSampler | None = None
    ) -> None:
        opened = as_run(run)
        trained = opened._record.trained if isinstance(opened, Run) else None
        if trained is None or (goal := trained.config.data.goal) is None:
            raise TaskwiseError(
                "OptunaSampler needs a run that was fitted on past trials. Fit one with "
                'goal="maximise" or goal="minimise".'
            )
        history = history_of(trained.method)
        if history is None or not isinstance(trained.format, TableFormat):
            raise TaskwiseError(
                "OptunaSampler needs a run that was fitted on a table, with the encoder and the learner that "
                "a goal chooses. Fit on a DataFrame, and name neither."
            )
        self._planner = Planner(trained, goal, trained.format, history)
        self._seed = int(np.random.default_rng(seed).integers(2**63))
        self._fallback = fallback or TPESampler(seed=seed)
        self._plans: dict[tuple[str, int], _Plan] = {}
        self._can_choose: dict[tuple[str, BaseDistribution], bool] = {}
        self._lock = threading.Lock()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        """Refuse a study that seeks something other than the run's goal."""
        goal = self._planner.goal
        if study.directions != [_DIRECTIONS[goal]]:
            sought = " and ".join(direction.name.lower() for direction in study.directions)
            raise TaskwiseError(
                f"The run was fitted to {goal} one score, and this study is to {sought}. Create the study "
                f'with direction="{_DIRECTIONS[goal].name.lower()}", or fit a run with the other goal.'
            )
        self._fallback.before_trial(study, trial)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Return an empty space, as Optuna's joint sampling omits first trials and conditional parameters."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Return no values, as `sample_independent` plans all of a trial's parameters together."""
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Return this parameter's value from the trial's planned row, and plan again if that is outdated."""
        with self._lock:
            column = column_of(param_name, self._planner.table)
            if not self._run_chooses(param_name, param_distribution) or column is None:
                return self._fallback.sample_independent(study, trial, param_name, param_distribution)
            key, fixed = (study.study_name, trial.number), _fixed_values(trial)
            plan = self._plans.get(key)
            if plan is None or not self._still_holds(plan, param_name, param_distribution, fixed):
                plan = self._plans[key] = self._plan(study, trial, param_name, param_distribution)
            return as_value(plan.row[column.name], column, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """Forget the trial's plan."""
        self._plans.pop((study.study_name, trial.number), None)
        self._fallback.after_trial(study, trial, state, values)

    def reseed_rng(self) -> None:
        """Reseed the fallback. This sampler's own draws differ from trial to trial already."""
        self._fallback.reseed_rng()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _run_chooses(self, name: str, distribution: BaseDistribution) -> bool:
        """Whether the run can choose this parameter. The first time that it cannot, the user is told."""
        if (name, distribution) not in self._can_choose:
            column = column_of(name, self._planner.table)
            unseen = [] if column is None else unseen_values(column, distribution)
            self._can_choose[name, distribution] = column is not None and not unseen
            if column is None or unseen:
                what = f"{name!r} as {listing(unseen)}" if unseen else f"{name!r} vary"
                warn(f"The run has never seen the parameter {what}, so {self._fallback} chooses it.")
        return self._can_choose[name, distribution]

    def _still_holds(
        self, plan: _Plan, name: str, distribution: BaseDistribution, fixed: Mapping[str, Any]
    ) -> bool:
        """Whether the plan has a value for this parameter, and agrees with the trial's values so far."""
        table = self._planner.table
        column, given = column_of(name, table), as_table([fixed], table).iloc[0].dropna()
        assert column is not None
        may_be_empty = isinstance(distribution, CategoricalDistribution) and None in distribution.choices
        has_value = may_be_empty or pd.notna(plan.row[column.name])
        return plan.space.get(name) == distribution and has_value and all(plan.row[given.index] == given)

    def _plan(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> _Plan:
        others = [other for other in study.get_trials(deepcopy=False) if other.number != trial.number]
        known = {n: d for each in (*others, trial) for n, d in each.distributions.items()} | {
            name: distribution
        }
        space = {n: d for n, d in known.items() if self._run_chooses(n, d)}
        ended = [other for other in others if other.state.is_finished() and other.params]
        running = [other for other in others if other.state == TrialState.RUNNING]
        random = generator(self._seed, "trial", trial.number, len(trial.params))
        pending = self._pending_rows(running, study)
        return _Plan(self._planner.plan(space, name, _fixed_values(trial), ended, pending, random), space)

    def _pending_rows(self, running: list[FrozenTrial], study: Study) -> pd.DataFrame:
        """The running trials' rows. Parameters that a trial has not asked for yet come from its plan."""
        rows = as_table([trial.params for trial in running], self._planner.table)
        for place, trial in enumerate(running):
            if plan := self._plans.get((study.study_name, trial.number)):
                rows.iloc[place] = rows.iloc[place].fillna(plan.row)
        return rows.dropna(how="all")


def _fixed_values(trial: FrozenTrial) -> dict[str, Any]:
    """The values that a trial has been given, and those that it was enqueued with."""
    return trial.system_attrs.get("fixed_params", {}) | trial.params
