"""Two stages of `fit`: choosing among candidates on held-out tasks, and training the best."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from taskwise.config import Config
from taskwise.console import note, progress
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.fitting.preparing import Preparation, Prepared
from taskwise.fitting.training import FINAL, Trainer, Training
from taskwise.trained import Trained
from taskwise.training.meta_training import thin


@dataclass(frozen=True)
class Choice:
    """Which candidate is best, and the models that showed it.

    Attributes:
        best: The name of the candidate with the lowest loss, and `config` its settings.
        losses: Each candidate's loss on the held-out tasks, if there was any comparison.
        fold_models: After cross-validation, each candidate's model for each fold.
        fold_picks: For each fold, the candidate that the *other* folds' tasks call for. A fold's own tasks
            can so be scored without having had a say.
        finished: The best candidate's training, where it was on the final split already.
    """

    best: str
    config: Config
    losses: dict[str, float]
    fold_models: dict[str, list[Trained]] = field(default_factory=dict)
    fold_picks: list[str] = field(default_factory=list)
    finished: Training | None = None


def choose(trainer: Trainer, candidates: dict[str, Config], preparation: Preparation) -> Choice:
    """Train every candidate, and compare them on tasks that they did not see."""
    if len(candidates) > 1:
        note(f"Choosing on held-out tasks among: {'; '.join(candidates)}.")
    candidates = trainer.timed(candidates, preparation.final, len(preparation.folds) + 1)
    if preparation.folds:
        choice = _out_of_fold(trainer, candidates, preparation.folds)
    else:
        choice = _on_validation(trainer, candidates, preparation.final)
    if ranked := sorted(choice.losses.items(), key=lambda item: item[1]):
        note("Held-out loss, best first: " + "; ".join(f"{name} {loss:.4g}" for name, loss in ranked) + ".")
    return choice


def train_chosen(trainer: Trainer, choice: Choice, preparation: Preparation) -> Training:
    """The run's own model: the best candidate on the final split."""
    return choice.finished or trainer.train(choice.config, preparation.final, FINAL)


def _on_validation(trainer: Trainer, candidates: dict[str, Config], prepared: Prepared) -> Choice:
    several = len(candidates) > 1
    trainings = {
        name: trainer.train(config, prepared, f"candidate{number}" if several else FINAL)
        for number, (name, config) in enumerate(candidates.items())
    }
    losses = {name: training.outcome.lowest[0] for name, training in trainings.items()}
    best = min(losses, key=losses.__getitem__)
    return Choice(best, candidates[best], losses if several else {}, finished=trainings[best])


def _out_of_fold(trainer: Trainer, candidates: dict[str, Config], folds: list[Prepared]) -> Choice:
    names, sums = list(candidates), np.zeros((len(candidates), len(folds)))
    models: dict[str, list[Trained]] = {name: [] for name in names}
    with progress("Cross-validating", sums.size) as advance:
        for (which, name), (number, fold) in product(enumerate(names), enumerate(folds)):
            blind = replace(fold, pools=replace(fold.pools, val=None))
            models[name].append(trainer.train(candidates[name], blind, f"fold{number}-{which}").trained)
            sums[which, number] = _loss(models[name][-1], fold) * len(fold.split.val)
            advance()
    sums = np.nan_to_num(sums, nan=1e30)
    totals, tasks = sums.sum(1), sum(len(fold.split.val) for fold in folds)
    best, picks = names[totals.argmin()], [names[which] for which in (totals[:, None] - sums).argmin(0)]
    losses = dict(zip(names, (totals / tasks).tolist(), strict=True))
    return Choice(best, candidates[best], losses, models, picks)


def _loss(trained: Trained, fold: Prepared) -> float:
    assert fold.pools.val is not None
    scorer, config = Scorer.of(trained.meta, thin(fold.pools.val)), trained.config
    source = stream(scorer.pool, config.validation, config.seed, "validation")
    return float(scorer.error(source, config.validation.episodes)[0]) * trained.targets.scale**2
