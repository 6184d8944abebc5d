"""Two stages of `fit`: weighing the candidates on held-out tasks, and training those that count."""

from dataclasses import dataclass, field, replace

import numpy as np

from taskwise.candidates import candidate_of
from taskwise.compute.console import note, progress
from taskwise.config import Config
from taskwise.fitting.backtesting import Backtests, Forecasts
from taskwise.fitting.blending import WHOLE, Weights, blended
from taskwise.fitting.calibrating import CrossValidation, for_testing
from taskwise.fitting.preparing import Preparation, Prepared
from taskwise.fitting.training import FINAL, Trainer, Training
from taskwise.fitting.weighing import HeldOutAnswers, blend_weights, by_kind_of_task
from taskwise.models.blend import Weight
from taskwise.models.trained import Trained


@dataclass(frozen=True)
class Choice:
    """Which candidates count and how much, and the models that showed it.

    Attributes:
        candidates: Every candidate's settings.
        weights: The shares of those that count. Without `validation.combine`, the best has them all.
        losses: Each candidate's loss on the held-out tasks, if there was any comparison.
        cross_validation: The folds' models and their errors. It is empty if there were no folds.
        finished: The trainings, if they were made on the final split and so need no repeating.
    """

    candidates: dict[str, Config]
    weights: Weights
    losses: dict[str, float]
    cross_validation: CrossValidation = field(default_factory=CrossValidation)
    finished: dict[str, Training] = field(default_factory=dict)


def choose(trainer: Trainer, candidates: dict[str, Config], preparation: Preparation) -> Choice:
    """Train every candidate, and compare them on tasks that they did not see."""
    note(_what_is_tried(candidates))
    if are_forecasters := any(candidate_of(config).gives_quantiles for config in candidates.values()):
        choice = _by_backtests(trainer, candidates, preparation.folds)
    elif preparation.folds:
        choice = _out_of_fold(trainer, candidates, preparation.folds)
    else:
        choice = _on_validation(trainer, candidates, preparation.final)
    if len(candidates) > 1:
        note(_what_was_chosen(choice.weights, "a short series" if are_forecasters else "a very small task"))
    return choice


def _what_is_tried(candidates: dict[str, Config]) -> str:
    (name, config), *others = candidates.items()
    if others:
        return f"Trying {len(candidates)} methods: {', '.join(candidates)}."
    if config.candidate is not None:
        return f"Training the method {name}."
    return f"Training the {config.learner.name} learner on the {config.encoder.name} encoder."


def _what_was_chosen(weights: Weights, small_task: str) -> str:
    usual, prior, small = (
        " + ".join(f"{share:.0%} {name}" for name, share in zip(weights, kind, strict=True) if share)
        for kind in zip(*weights.values(), strict=True)
    )
    others = {"a task with no examples": prior, small_task: small}
    exceptions = [f"For {kind}, it is {shares}." for kind, shares in others.items() if shares != usual]
    return "\n".join([f"The best mix is {usual}.", *exceptions])


def train_chosen(trainer: Trainer, choice: Choice, preparation: Preparation) -> Training:
    """Train the candidates that count on the final split, and blend them. The outcome is the leader's."""
    trainings = choice.finished or {
        name: trainer.train(
            choice.candidates[name],
            preparation.final,
            f"member{place}" if place else FINAL,
            len(choice.weights) - place,
        )
        for place, name in enumerate(choice.weights)
    }
    outcomes = [trainings[name].outcome for name in choice.weights]
    models = {name: training.trained for name, training in trainings.items()}
    diverged = (outcome for outcome in outcomes if outcome.diverged[0])
    return Training(blended(models, choice.weights), next(diverged, outcomes[0]))


def _on_validation(trainer: Trainer, candidates: dict[str, Config], prepared: Prepared) -> Choice:
    several = len(candidates) > 1
    trainings = {
        name: trainer.train(
            config, prepared, f"candidate{number}" if several else FINAL, len(candidates) - number
        )
        for number, (name, config) in enumerate(candidates.items())
    }
    losses = {name: training.outcome.lowest[0] for name, training in trainings.items()}
    weights: Weights = {min(losses, key=losses.__getitem__): WHOLE}
    if several and prepared.pools.val is not None and next(iter(candidates.values())).validation.combine:
        models = {name: training.trained for name, training in trainings.items()}
        weights = _weights(models, HeldOutAnswers.of(list(models.values()), prepared))
    return Choice(candidates, weights, losses if several else {}, finished=trainings)


def _by_fold(
    trainer: Trainer, candidates: dict[str, Config], folds: list[Prepared]
) -> list[dict[str, Trained]]:
    models: list[dict[str, Trained]] = [{} for _ in folds]
    with progress("Cross-validating", len(candidates) * len(folds)) as advance:
        for number, fold in enumerate(folds):
            blind = replace(
                fold, pools=replace(fold.pools, val=None)
            )  # no step is chosen on tasks to be scored
            for which, (name, config) in enumerate(candidates.items()):
                to_come = (len(folds) + 1 - number) * len(candidates) - which  # the final split counts too
                models[number][name] = trainer.train(config, blind, f"fold{number}-{which}", to_come).trained
                advance()
    return models


def _by_backtests(trainer: Trainer, candidates: dict[str, Config], folds: list[Prepared]) -> Choice:
    models = _by_fold(trainer, candidates, folds)
    found = [Forecasts.of(list(each.values()), fold) for each, fold in zip(models, folds, strict=True)]
    tested = []
    for number, (each, fold) in enumerate(zip(models, folds, strict=True)):
        others = Backtests(candidates, found[:number] + found[number + 1 :])
        tested.append(
            for_testing(replace(blended(each, others.weights), calibration=others.calibration), fold)
        )
    whole = Backtests(candidates, found)
    return Choice(candidates, whole.weights, whole.losses, CrossValidation(tested, whole.calibration))


def _out_of_fold(trainer: Trainer, candidates: dict[str, Config], folds: list[Prepared]) -> Choice:
    models = _by_fold(trainer, candidates, folds)
    answers = [HeldOutAnswers.of(list(each.values()), fold) for each, fold in zip(models, folds, strict=True)]

    def joined(parts: list[list[HeldOutAnswers]]) -> list[HeldOutAnswers]:
        return [HeldOutAnswers.joined(size) for size in zip(*parts, strict=True)]

    pooled = joined(answers)
    others = [joined(answers[:number] + answers[number + 1 :]) for number in range(len(folds))]
    fold_weights = [_weights(models[0], sizes) for sizes in others]
    weights = _weights(models[0], pooled)
    validation = CrossValidation.of(folds, models, fold_weights, weights)
    return Choice(candidates, weights, _losses(models[0], pooled[0]), validation)


def _losses(models: dict[str, Trained], answers: HeldOutAnswers) -> dict[str, float]:
    return {
        name: float(answers.losses(votes).mean())
        for name, votes in zip(models, np.eye(len(models)), strict=True)
    }


def _weights(models: dict[str, Trained], answers: list[HeldOutAnswers]) -> Weights:
    """Weigh the models by these answers. Without any answers, the first model gets all the weight."""
    first = next(iter(models))
    if not answers:
        return {first: WHOLE}
    if not models[first].config.validation.combine:
        losses = _losses(models, answers[0])
        return {min(losses, key=losses.__getitem__): WHOLE}
    has_spread = [model.method.has_spread for model in models.values()]
    shares = []
    for kind in by_kind_of_task(answers):
        standings = [
            candidate_of(m.config).standing(m.scenario, kind[0].has_support) for m in models.values()
        ]
        shares.append(blend_weights(kind, has_spread, standings).tolist())
    weights = zip(models, map(Weight, *shares), strict=True)
    ranked = sorted(weights, key=lambda item: -item[1].adapted)
    return {name: weight for name, weight in ranked if any(weight)}
