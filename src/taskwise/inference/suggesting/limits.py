"""A search's requirements: which rows meet those on settings, and the chance of those on outcomes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.headers import Headers
from taskwise.data.tables.trials import PARAMETER_PREFIX
from taskwise.errors import TaskwiseError, quietly
from taskwise.inference.answering import Answerer
from taskwise.inference.suggesting.settings import is_optional
from taskwise.likelihoods.distribution import NumberDistribution
from taskwise.search.requirements import Requirement, parse_requirements

_TAIL = 0.1  # an outcome's spread on each side is read from its quantile this far from that end
_HOPELESS = 0.01  # the least chance at which anything is suggested


@dataclass(frozen=True)
class Limits:
    """The requirements of a search.

    Attributes:
        outcomes: The model of each target that they may name.
    """

    requirements: Sequence[Requirement]
    outcomes: Mapping[str, Answerer]

    @classmethod
    def of(cls, texts: Iterable[str], outcomes: Mapping[str, Answerer], settings: Iterable[str]) -> Self:
        """Parse requirements on these outcomes and these columns of settings."""
        columns = [*settings, *outcomes]
        names = {name.removeprefix(PARAMETER_PREFIX): name for name in columns} | {
            name: name for name in columns
        }
        return cls(parse_requirements(texts, names), outcomes)

    @property
    def on_settings(self) -> list[Requirement]:
        """Those that name no outcome, and so are known to hold or not before a trial."""
        return [each for each in self.requirements if not set(each.weights) & set(self.outcomes)]

    @property
    def on_outcomes(self) -> list[Requirement]:
        """The others."""
        return [each for each in self.requirements if set(each.weights) & set(self.outcomes)]

    def settings(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        """Read the settings that the requirements name. A column that the table lacks is empty."""
        names = {name for each in self.requirements for name in each.weights} - set(self.outcomes)
        headers = {name: Headers(frame).find(name) for name in names}
        numbers = dict.fromkeys(names, np.full(len(frame), np.nan))
        if present := {name: header for name, header in headers.items() if header is not None}:
            trained = next(iter(self.outcomes.values())).trained
            known = trained.format.dialect if isinstance(trained.format, TableFormat) else None
            dialect = Dialect.of(frame[list(present.values())], trained.config.data, known)
            numbers |= {name: dialect.numbers(frame[header]) for name, header in present.items()}
        return numbers

    def allows(self, settings: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        """Return which candidates meet those on settings. One that lacks a usual setting does not."""
        form, is_allowed = next(iter(self.outcomes.values())).trained.format, np.ones(count, bool)
        optional = [c.name for c in form.columns if is_optional(c)] if isinstance(form, TableFormat) else []
        for name in set(settings) - set(optional):
            is_allowed &= ~np.isnan(settings[name])
        for requirement in self.on_settings:
            is_allowed &= ~requirement.is_broken(settings, slack=1e-12)
        return is_allowed

    def log_chances(self, inputs: pd.DataFrame, settings: Mapping[str, np.ndarray], task: int) -> Tensor:
        """Return the logarithm of each row's chance of meeting the requirements on outcomes, in this task.

        An outcome is taken to be normal on each side of its median, with the spreads of its calibrated
        distribution, and to be independent of the others.
        """
        named = {name for each in self.on_outcomes for name in each.weights if name in self.outcomes}
        quantiles = {name: self._quantiles(name, inputs, task) for name in named}
        medians = {**settings, **{name: each[1] for name, each in quantiles.items()}}
        log_chances = torch.zeros(len(inputs), dtype=torch.float64)
        for requirement in self.on_outcomes:
            terms = [np.sort(w * quantiles[n], 0) for n, w in requirement.weights.items() if n in named]
            spreads = np.linalg.norm(np.diff(terms, axis=1), axis=0).clip(1e-30) / -NormalDist().inv_cdf(
                _TAIL
            )
            gaps = np.array([[requirement.low], [requirement.high]]) - requirement.total(medians)
            low, high = torch.from_numpy(gaps / np.where(gaps < 0, *spreads))
            low, high = torch.where(low > 0, torch.stack([-high, -low]), torch.stack([low, high]))
            below, within = torch.special.log_ndtr(low), torch.special.log_ndtr(high)
            log_chances += within + (-(below - within).expm1()).log()
        return log_chances.nan_to_num(-1e9, neginf=-1e9).clamp_min(-1e9)

    def of_trials(self, cells: pd.DataFrame, measured: Mapping[str, np.ndarray], task: int) -> Tensor:
        """As `log_chances`, for trials that have ended. What was `measured` in them settles the matter."""
        settings, log_chances = self.settings(cells), torch.zeros(len(cells), dtype=torch.float64)
        for requirement in self.requirements if len(cells) else ():
            outcomes = {name: measured[name] for name in requirement.weights if name in self.outcomes}
            is_broken = torch.from_numpy(requirement.is_broken(settings | outcomes, slack=1e-5))
            own = torch.zeros_like(log_chances).masked_fill(is_broken, -torch.inf)
            if (is_unknown := ~np.isfinite(sum(outcomes.values(), np.zeros(len(cells))))).any():
                predicted = replace(self, requirements=[requirement]).log_chances(cells, settings, task)
                own = predicted.where(torch.from_numpy(is_unknown), own)
            log_chances += own
        return log_chances

    def require_hope(self, chance: float, among: str) -> None:
        """Refuse requirements on outcomes whose best `chance` is next to none."""
        if chance < _HOPELESS:
            texts = " together with ".join(repr(each.text) for each in self.on_outcomes)
            raise TaskwiseError(
                f"Nothing {among} is likely to meet {texts}: by the past campaigns and the trials so far, "
                f"the best chance is below {_HOPELESS:.0%}. Check the units, and loosen it."
            )

    def _quantiles(self, name: str, inputs: pd.DataFrame, task: int) -> np.ndarray:
        """Return an outcome's (3, n) low quantiles, medians and high quantiles."""
        answerer = self.outcomes[name]
        with quietly():
            rows = replace(
                answerer.trained.preprocessing.encode_inputs(inputs), tasks=np.full(len(inputs), task)
            )
        answer, levels = answerer.answer(rows).distribution, (_TAIL, 0.5, 1 - _TAIL)
        if not isinstance(answer, NumberDistribution):
            raise TaskwiseError(f"{name!r} holds classes, and a requirement bounds numbers. Drop it.")
        calibration = answerer.trained.calibration
        if calibration is not None and not calibration.rough:
            return np.array([answer.quantile(level).numpy() for level in levels])
        # With no held-out tasks to go by, an outcome is as uncertain as it was varied in training.
        errors = answer.likelihood.scale * np.array(list(map(NormalDist().inv_cdf, levels)))
        return answer.mean.numpy() + errors[:, None]
