"""An Optuna sampler that starts from what earlier studies found."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from taskwise.api.joint import JointRun
from taskwise.api.loading import as_run
from taskwise.api.optuna.planner import Planner
from taskwise.api.optuna.space import Translation, domain_of, value_of
from taskwise.api.run import Run
from taskwise.compute.randomness import generator
from taskwise.data.tables.format import TableFormat
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.inference.suggesting.settings import is_beyond_reach, past_rows, unseen_choices
from taskwise.search.surrogates import history_of

_DIRECTIONS = {"maximise": StudyDirection.MAXIMIZE, "minimise": StudyDirection.MINIMIZE}


@dataclass(frozen=True)
class _Plan:
    """The values that a running trial is to get, and the distributions that they were drawn under."""

    values: Mapping[str, Any]
    distributions: Mapping[str, BaseDistribution]

    def answers(self, name: str, distribution: BaseDistribution, fixed: Mapping[str, Any]) -> bool:
        """Whether it has a value for this parameter, and agrees with the trial's values so far."""
        agrees = all(
            key in self.values and repr(self.values[key]) == repr(each) for key, each in fixed.items()
        )
        return agrees and name in self.values and self.distributions.get(name) == distribution


class OptunaSampler(BaseSampler):
    """Chooses each trial's parameters as `Model.propose` would, with the study's trials as the support.

    Failed and pruned trials count as worse than any complete one, and new trials keep away from those
    that are still running. The study's constraints are learned from its trials and, if the run measured
    them, from past studies. A parameter that the run has never seen, or one with values that it cannot tell
    apart, goes to `fallback`, with a warning.

    Args:
        run: A run that was fitted on earlier trials with a goal for each of the study's directions, or its
            folder. Its columns are named after the parameters, with or without the `params_` of
            `Study.trials_dataframe`.
        seed: The same seed gives the same study, as long as its trials run one at a time.
        fallback: The sampler for the other parameters. The default is Optuna's own, TPE.
    """

    def __init__(
        self,
        run: Run | JointRun | str | Path,
        *,
        seed: int | None = None,
        fallback: BaseSampler | None = None,
    ) -> None:
        opened = as_run(run)
        runs = opened.alone.values() if isinstance(opened, JointRun) else [opened]
        models = {
            str(each.config.data.target): each._record.trained for each in runs if isinstance(each, Run)
        }
        goals = {name: goal for name, each in models.items() if (goal := each.config.data.goal)}
        if not goals:
            raise TaskwiseError(
                "OptunaSampler needs a run that was fitted on past trials. Fit one with "
                'goal="maximise" or goal="minimise".'
            )
        objectives = [models.pop(name) for name in goals]
        if history_of(objectives[0].method) is None or not isinstance(objectives[0].format, TableFormat):
            raise TaskwiseError(
                "OptunaSampler needs a run that was fitted on a table, with the encoder and the learner that "
                "a goal chooses. Fit on a DataFrame, and name neither."
            )
        self._planner = Planner(objectives, list(goals.values()), models)
        self._table, self._past = objectives[0].format, past_rows(objectives[0])
        self._seed = int(np.random.default_rng(seed).integers(2**63))
        self._fallback = fallback or TPESampler(seed=seed)
        self._plans: dict[tuple[str, int], _Plan] = {}
        self._names: set[str] = set()
        self._can_choose: dict[tuple[str, str], bool] = {}
        self._lock = threading.Lock()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        """Refuse a study that seeks something other than the run's goals."""
        directions = [_DIRECTIONS[goal] for goal in self._planner.goals]
        if study.directions != directions:
            sought, fitted = ([each.name.lower() for each in some] for some in (study.directions, directions))
            argument = f'direction="{fitted[0]}"' if len(fitted) == 1 else f"directions={fitted}"
            raise TaskwiseError(
                f"The run was fitted to {' and '.join(self._planner.goals)}, and this study is to "
                f"{' and '.join(sought)}. Create the study with {argument}, or fit a run with a target and a "
                "goal for each of its directions."
            )
        self._fallback.before_trial(study, trial)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Return the parameters that the fallback chooses, if it chooses them together."""
        space = self._fallback.infer_relative_search_space(study, trial)
        with self._lock:
            self._names |= set(space)
            return {name: each for name, each in space.items() if not self._run_chooses(name, each)}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Return the fallback's values. The run's are planned by `sample_independent`, branch by branch."""
        values = self._fallback.sample_relative(study, trial, search_space) if search_space else {}
        return {name: value for name, value in values.items() if name in search_space}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Return this parameter's value from the trial's planned row, and plan again if that is outdated."""
        with self._lock:
            self._names |= {param_name, *trial.params}
            if not self._run_chooses(param_name, param_distribution):
                return self._fallback.sample_independent(study, trial, param_name, param_distribution)
            key, given = (
                (study.study_name, trial.number),
                trial.system_attrs.get("fixed_params", {}) | trial.params,
            )
            fixed = {name: given[name] for name in self._translation(given).columns if name in given}
            plan = self._plans.get(key)
            if plan is None or not plan.answers(param_name, param_distribution, fixed):
                plan = self._plans[key] = self._plan(study, trial, param_name, param_distribution, fixed)
            return plan.values[param_name]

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

    def _translation(self, names: Iterable[str] = ()) -> Translation:
        return Translation.of(self._names | set(names), self._table, self._past)

    def _run_chooses(self, name: str, distribution: BaseDistribution) -> bool:
        """Whether the run can choose this parameter. The first time that it cannot, the user is told."""
        column, key = self._translation([name]).columns.get(name), (name, repr(distribution))
        if key not in self._can_choose or (column is None and self._can_choose[key]):
            domain, what = domain_of(distribution), "vary"
            if column is not None:
                unseen = unseen_choices(column, domain)
                what = f"as {listing(unseen)}" if unseen else "so far out" * is_beyond_reach(column, domain)
            self._can_choose[key] = not what
            if what and not distribution.single():
                warn(f"The run has never seen the parameter {name!r} {what}, so {self._fallback} chooses it.")
        return self._can_choose[key]

    def _plan(
        self,
        study: Study,
        trial: FrozenTrial,
        asked: str,
        distribution: BaseDistribution,
        fixed: dict[str, Any],
    ) -> _Plan:
        others = [other for other in study.get_trials(deepcopy=False) if other.number != trial.number]
        known = {name: each for other in others for name, each in other.distributions.items()}
        known |= {asked: distribution}
        self._names |= set(known)
        translation = self._translation(fixed)
        chosen = {n: each for n, each in known.items() if n not in fixed and self._run_chooses(n, each)}
        ended = [other for other in others if other.state.is_finished() and other.params]
        complete = translation.cells([other.params for other in ended if other.state == TrialState.COMPLETE])
        running = [self._expected(study, other) for other in others if other.state == TrialState.RUNNING]
        codes = self._planner.plan(
            translation.space(chosen, asked, fixed, complete),
            translation,
            ended,
            list(filter(None, running)),
            generator(self._seed, "trial", trial.number, len(trial.params)),
        )
        planned = {name: codes[translation.columns[name].name] for name in chosen}
        values = {
            name: value_of(code, chosen[name]) for name, code in planned.items() if not math.isnan(code)
        }
        return _Plan(values | fixed, chosen)

    def _expected(self, study: Study, running: FrozenTrial) -> dict[str, Any]:
        """A running trial's parameters. Those that it has not asked for yet come from its plan."""
        plan = self._plans.get((study.study_name, running.number))
        return {**(plan.values if plan else {}), **running.params}
