"""`suggest` and `propose`, for a model of one target or of several."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from taskwise.compute.randomness import generator
from taskwise.config.options import Overrides, listed
from taskwise.data.tables.format import TableFormat
from taskwise.data.task_keys import ONE_TASK
from taskwise.errors import TaskwiseError, listing
from taskwise.inference.answering import Answerer
from taskwise.inference.suggesting.campaigns import Campaigns
from taskwise.inference.suggesting.choosing import LEARN, SuggestRequest, first_picks, to_label
from taskwise.inference.suggesting.limits import Limits
from taskwise.inference.suggesting.options import Options, with_answers
from taskwise.inference.suggesting.settings import TableSpace, past_rows
from taskwise.inference.table import point_columns, region_columns
from taskwise.models.trained import Trained
from taskwise.search.optimising import Optimiser, Proposal
from taskwise.search.space import Choice
from taskwise.search.state import Pick, SearchState


@dataclass(frozen=True)
class Adviser:
    """Answers one request for what to try or to label next.

    Attributes:
        answerers: The model of each target. The objectives come first.
        reading: The first one's method, with the settings for how the user's tables are spelled.
        request: The goal and the count.
        require: The requirements, as they were written.
        pending: The trials that are running, in any form that `predict` takes, or None.
    """

    answerers: Mapping[str, Answerer]
    reading: Trained
    request: SuggestRequest
    require: list[str]
    pending: Any

    @classmethod
    def of(
        cls,
        answerers: Iterable[Answerer],
        count: int,
        goal: str | None,
        require: str | Iterable[str],
        pending: Any,
        set: Overrides,
    ) -> Self:
        """Check the arguments, which are those of `Model.suggest`."""
        named = {each.trained.config.data.target or "target": each for each in answerers}
        reading = next(iter(named.values())).trained.with_read_options(set)
        if len(named) > 1 and (goal is not None or reading.config.data.goal is None):
            raise TaskwiseError(
                f"A search among {listing(named)} takes its goals from fit. Fit with a --goal for each "
                "--target, and give none here."
            )
        request = SuggestRequest.of(reading, goal, count)
        if request.goal == LEARN and (listed(require) or pending is not None):
            raise TaskwiseError(
                "--require and --pending are for a search. Add --goal maximise or --goal minimise."
            )
        return cls(named, reading, request, listed(require), pending)

    @torch.no_grad()
    def suggestions(self, given: Any, tasks: Any = None) -> pd.DataFrame:
        """Choose among candidates, and tabulate the choice with its predictions, indexed by position."""
        first, candidates = next(iter(self.answerers.values())), Options.read(self.reading, given, tasks)
        routes = first.routes(candidates.ids, len(candidates.rows))
        rows = replace(candidates.rows, tasks=routes)
        if self.request.goal == LEARN:
            picks = first_picks(candidates, self.request, partial(self._to_label, candidates, routes))
        else:
            settings = [*self._settings, *map(str, candidates.queries.shown.columns)]
            campaigns = self._campaigns(dict.fromkeys(settings))
            picks = first_picks(
                candidates, self.request, partial(self._to_try, campaigns, candidates, routes)
            )
        positions = np.array([pick.position for pick in picks])
        if len(self.answerers) > 1:
            predictions = campaigns.predictions(candidates.queries.inputs.iloc[positions], routes[positions])
        else:
            answer, likelihood = first.answer_features(rows[positions]).distribution, self.reading.likelihood
            predictions = point_columns(answer, likelihood) | region_columns(answer, likelihood)
        return self._with_chances(candidates.shown(picks, predictions), [pick.chance for pick in picks])

    @torch.no_grad()
    def proposals(self, given: Any, seed: int) -> pd.DataFrame:
        """Optimise over a space for each task, and tabulate the rows with their predictions."""
        if self.request.goal == LEARN:
            raise TaskwiseError(
                "A space is searched for its best row. Add --goal maximise or --goal minimise."
            )
        space = TableSpace.read(given, self.reading)
        campaigns = self._campaigns(dict.fromkeys([*self._settings, *space.space.domains]))
        _require_numbers(space, campaigns.limits)
        names = campaigns.first.adapted.tasks or [ONE_TASK]
        chosen = [each for task in range(len(names)) for each in self._proposed(campaigns, space, task, seed)]
        codes, tasks = (
            np.array([each.codes for each in chosen]),
            np.arange(len(names)).repeat(self.request.count),
        )
        shown = space.shown(codes)
        if len(names) > 1:
            shown.insert(
                0,
                ", ".join(self.reading.config.data.task_columns),
                np.array(names)[tasks],
                allow_duplicates=True,
            )
        reasons = {
            "reason": [e.reason for e in chosen],
            "reason_score": [e.score * campaigns.score_unit for e in chosen],
        }
        table = with_answers(shown, campaigns.predictions(space.cells(codes), tasks) | reasons)
        return self._with_chances(table, [each.chance for each in chosen])

    @property
    def _settings(self) -> list[str]:
        return self.reading.format.names if isinstance(self.reading.format, TableFormat) else []

    def _campaigns(self, settings: Iterable[str]) -> Campaigns:
        fitted: dict[str, str | None] = {
            name: a.trained.config.data.goal for name, a in self.answerers.items()
        }
        goals = {name: goal for name, goal in fitted.items() if goal} or dict.fromkeys(
            fitted, self.request.goal
        )
        is_idle = self.pending is None or (
            isinstance(self.pending, pd.DataFrame | list) and not len(self.pending)
        )
        pending = None if is_idle else Options.read(self.reading, self.pending)
        return Campaigns(self.answerers, goals, Limits.of(self.require, self.answerers, settings), pending)

    def _with_chances(self, table: pd.DataFrame, chances: list[float]) -> pd.DataFrame:
        return with_answers(table, {"chance": chances}) if self.require else table

    def _to_label(self, candidates: Options, routes: np.ndarray, rows: np.ndarray) -> Iterator[Pick]:
        (answerer,) = self.answerers.values()
        support, routed = answerer.support, replace(candidates.rows, tasks=routes)[rows]
        known = support.members[routes[rows[0]]]
        state = SearchState(
            self.reading.method, candidates.features[rows], support.features[known], support.codes[known]
        )
        return to_label(
            self.reading,
            state,
            self.request.count,
            lambda some: answerer.answer_features(routed[some]).distribution.mean,
        )

    def _to_try(
        self, campaigns: Campaigns, candidates: Options, routes: np.ndarray, rows: np.ndarray
    ) -> Iterator[Pick]:
        limits, task = campaigns.limits, int(routes[rows[0]])
        allowed = np.flatnonzero(
            limits.allows(limits.settings(candidates.queries.shown.iloc[rows]), len(rows))
        )
        if len(allowed) < self.request.count:
            texts = " together with ".join(
                repr(each.text) for each in limits.on_settings or limits.requirements
            )
            raise TaskwiseError(
                f"Of {len(rows):,} candidates, {len(allowed) or 'none'} meet {texts}, and --count asks for "
                f"{self.request.count:,}. Loosen that, or add candidates."
            )
        search, points = campaigns.search(task), campaigns.points_of(candidates, rows[allowed], task)
        campaigns.require_hope(search, float(points.log_chances.max().exp()), "among the candidates")
        for pick in search.picks(points, are_settings=bool(self._settings)):
            yield replace(pick, position=int(allowed[pick.position]), score=pick.score * campaigns.score_unit)

    def _proposed(self, campaigns: Campaigns, space: TableSpace, task: int, seed: int) -> list[Proposal]:
        search = campaigns.search(task)
        random = generator(seed, "proposals", len(search.tried), len(search.pending))
        optimiser = Optimiser(
            space.space,
            campaigns.limits.on_settings,
            lambda codes: campaigns.points(space.cells(codes), task),
            random,
        )
        past, tried = space.codes(past_rows(self.reading)), space.codes(campaigns.tried(task))
        proposals = list(islice(optimiser.proposals(search, past, tried), self.request.count))
        campaigns.require_hope(search, max(each.best_chance for each in proposals), "in the space")
        if (untried := sum(not each.is_repeat for each in proposals)) < self.request.count:
            remedy = f"Lower --count to {untried}, or widen the space." if untried else "Widen the space."
            raise TaskwiseError(
                f"--count asks for {self.request.count:,}, but the space has {untried:,} allowed rows "
                f"that are neither tried nor running. {remedy}"
            )
        return proposals


def _require_numbers(space: TableSpace, limits: Limits) -> None:
    for requirement in limits.requirements:
        for name in set(requirement.weights) - set(limits.outcomes):
            domain = space.space.domains.get(name)
            if domain is None or (isinstance(domain, Choice) and not domain.holds_numbers):
                raise TaskwiseError(
                    f"The requirement {requirement.text!r} needs numbers for {name!r}, and the space gives "
                    "none. Drop it, and list the values that are allowed in the space."
                )
