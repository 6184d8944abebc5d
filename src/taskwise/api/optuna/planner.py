"""Choosing all of a trial's parameters together, as `propose` chooses a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from optuna.trial import FrozenTrial, TrialState

from taskwise.api.optuna.constraints import constraint_models, constraint_values
from taskwise.api.optuna.space import Translation
from taskwise.inference.suggesting.campaigns import encoded, surrogate_for
from taskwise.inference.suggesting.settings import TableSpace
from taskwise.likelihoods.ranks import SIGNS, failed_score
from taskwise.models.trained import Trained
from taskwise.search.optimising import Optimiser
from taskwise.search.trials import Points, Search

_MOST_TRIALS = 300  # a longer study is cut to its best and its latest trials, half of this number each


@dataclass(frozen=True)
class Planner:
    """Turns a study's trials into a search, and takes its next proposal.

    Attributes:
        objectives: The run's model of each objective, and `goals` their goals.
        measured: Its models of any other targets, by name.
    """

    objectives: Sequence[Trained]
    goals: Sequence[str]
    measured: Mapping[str, Trained]

    @torch.no_grad()
    def plan(
        self,
        space: TableSpace,
        translation: Translation,
        ended: Sequence[FrozenTrial],
        running: Sequence[Mapping[str, Any]],
        random: np.random.Generator,
    ) -> dict[str, float]:
        """Return the code of each column in the best row, which is NaN for one that it does not use.

        Args:
            space: The rows to choose among.
            translation: The columns of the study's parameters.
            ended: The trials that are complete, pruned or failed.
            running: The parameters of those that are running.
            random: The generator that rows are drawn with.
        """
        ended = [ended[place] for place in self._kept(ended)]
        tried, constraints = translation.cells([trial.params for trial in ended]), constraint_values(ended)
        chances = constraint_models(constraints, tried, self.objectives[0], self.measured)

        def points(cells: pd.DataFrame) -> Points:
            rows = Points.of(encoded(self.objectives, cells))
            return Points(
                rows.features, sum((each(cells) for each in chances if len(cells)), rows.log_chances)
            )

        met = torch.tensor(_are_met(constraints), dtype=torch.float64).log()
        surrogates = list(map(surrogate_for, self.objectives, self.goals))
        scores, pending = torch.from_numpy(self._scores(ended)), points(translation.cells(running))
        search = Search(surrogates, Points(encoded(self.objectives, tried), met), scores, pending)
        optimiser = Optimiser(space.space, (), lambda codes: points(space.cells(codes)), random)
        proposal = next(optimiser.proposals(search, space.codes(translation.past), space.codes(tried)))
        return dict(zip(space.space.domains, proposal.codes.tolist(), strict=True))

    def _scores(self, trials: Sequence[FrozenTrial]) -> np.ndarray:
        failed = list(map(failed_score, self.goals))
        scores = [trial.values if trial.state == TrialState.COMPLETE else failed for trial in trials]
        return np.array(scores, float).reshape(-1, len(self.goals))

    def _kept(self, ended: Sequence[FrozenTrial]) -> np.ndarray:
        """A trial is among the best if it meets the constraints, and ranks high in some objective."""
        ranks = pd.DataFrame(self._scores(ended) * [-SIGNS[goal] for goal in self.goals]).rank().min(axis=1)
        best_first = np.lexsort([ranks, ~_are_met(constraint_values(ended))])
        kept = np.union1d(best_first[: _MOST_TRIALS // 2], np.arange(len(ended))[-_MOST_TRIALS // 2 :])
        return kept if len(ended) > _MOST_TRIALS else np.arange(len(ended))


def _are_met(constraints: pd.DataFrame) -> np.ndarray:
    return ~(constraints.to_numpy() > 0).any(1)
