"""The evaluation of one model on labelled rows, beside what simple rules make of the same support."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from taskwise.errors import counted, listing, quietly, warn
from taskwise.evaluation import Evaluation
from taskwise.evaluation.coverage import coverage_by_group
from taskwise.evaluation.intervals import estimate, rooted, wilson
from taskwise.evaluation.result import BaselineScore, shown
from taskwise.evaluation.verdict import Claims
from taskwise.inference.scored import Scored
from taskwise.inference.simple_rules import simple_rules
from taskwise.likelihoods.distribution import LEVEL, ClassDistribution, Distribution, NumberDistribution
from taskwise.likelihoods.losses import WORST_LOG_LOSS
from taskwise.likelihoods.ranks import SIGNS

_CLAIMS = Claims(
    "The model beat the baselines", "The model lost to a baseline", "The model is not clearly better or worse"
)


def evaluation_of(scored: Scored) -> Evaluation:
    """Score the answers. Each interval is for new tasks like these or, if there is one task, for new rows."""
    trained, answer = scored.answerer.trained, scored.answers.distribution
    metric, (tasks, names) = trained.likelihood.metric, scored.tasks()

    def linearised(said: np.ndarray) -> np.ndarray:
        return rooted(_scores(scored, said)) if metric == "rmse" else _scores(scored, said)

    result = _summary(scored, metric, linearised(_point(answer)))
    baselines = {
        name: BaselineScore.of(linearised(said), *result.by_episode())
        for name, said in _baselines(scored).items()
    }
    units = np.array(names)[tasks] if trained.likelihood.is_shared else scored.data.labels.astype(str)
    scores = pd.DataFrame({"score": _scores(scored, _point(answer)), "weight": _weights(scored)})
    sums = scores.groupby(units).sum()
    by_unit = (sums["score"] / sums["weight"]) ** (0.5 if metric == "rmse" else 1)
    result = replace(result, baselines=baselines, by_unit=by_unit.to_dict())
    result = replace(result, verdict=_verdict(scored, result))
    if isinstance(answer, ClassDistribution):
        result = _with_classes(scored, answer, result)
    return result if trained.calibration is None else _with_uncertainty(scored, result)


def region_measures(scored: Scored) -> dict[str, np.ndarray]:
    """Measure each row's interval or set at the usual level, under the names of `Evaluation.uncertainty`."""
    answer = scored.answers.distribution
    if isinstance(answer, ClassDistribution):
        members, is_known = answer.members().numpy(), scored.codes >= 0
        return {
            "coverage": members[np.arange(len(members)), scored.codes] & is_known,
            "set_size": members.sum(1),
            "abstained": answer.abstains(scored.answers.strangeness).numpy(),
        }
    truths, (lower, upper) = scored.data.labels.astype(float), (end.numpy() for end in answer.interval())
    outside = np.abs(truths - truths.clip(lower, upper))
    return {
        "coverage": outside == 0,
        "width": upper - lower,
        "interval_score": upper - lower + outside * 2 / (1 - LEVEL),
        "missed_below": truths < lower,
        "missed_above": truths > upper,
        "mae": np.abs(answer.mean.numpy() - truths),
        "crps": answer.crps(torch.from_numpy(truths)).numpy(),
    }


def _weights(scored: Scored) -> np.ndarray:
    weights = np.ones(len(scored.rows)) if scored.rows.weights is None else scored.rows.weights.astype(float)
    return weights / weights.mean()


def _point(answer: Distribution) -> np.ndarray:
    return (answer.mean if isinstance(answer, NumberDistribution) else answer.logits.argmax(1)).numpy()


def _scores(scored: Scored, said: np.ndarray) -> np.ndarray:
    """Return each row's weighted squared error, or its weight if its class is right."""
    if scored.answerer.trained.likelihood.classes:
        return _weights(scored) * (said == scored.codes)
    return _weights(scored) * (said - scored.data.labels.astype(float)) ** 2


def _summary(scored: Scored, metric: str, values: np.ndarray) -> Evaluation:
    tasks, names = scored.tasks()
    score, noun = estimate(values, tasks[:, None]), scored.answerer.trained.format.noun
    setting = counted(len(values), noun.removesuffix("s")) + f" of {len(names):,} tasks" * (len(names) > 1)
    setting += " that the model was adapted to" * scored.are_support
    halves = score.ci95, score.ci95_episodes
    if metric == "accuracy" and len(names) == 1 and scored.rows.weights is None:
        widest = max(abs(end - score.mean) for end in wilson(int(values.sum()), len(values)))
        halves = widest, widest
    elif metric == "accuracy":  # a few tasks can give an interval that passes both 0 and 1
        halves = min(score.ci95, max(score.mean, 1 - score.mean)), score.ci95_episodes
    return Evaluation(metric, score.mean, *halves, len(values), setting, _scores=(values, tasks[:, None]))


def _baselines(scored: Scored) -> dict[str, np.ndarray]:
    """Predict by the prior, and by simple rules. Under those a task without support gets the prior too."""
    answerer, said = scored.answerer, {}
    trained, prior = answerer.trained, len(answerer.adapted.tasks)
    if (scored.routes == prior).all():
        return {}
    if trained.likelihood.is_shared and trained.likelihood.is_comparable:
        with quietly():
            rows = replace(scored.rows, tasks=np.full(len(scored.rows), prior))
            said["prior"] = _point(answerer.answer_features(rows).distribution)
    if answerer.adapted.support is None:
        return said
    rules = simple_rules(trained.scenario, answerer.adapted.support, scored.rows)
    ours = pd.Series(_point(scored.answers.distribution))
    return said | {name: values.fillna(ours).to_numpy() for name, values in rules.items()}


def _verdict(scored: Scored, result: Evaluation) -> str:
    if scored.are_support:
        return "The model has seen these answers, so it will do worse on new ones. Score it on others."
    if goal := scored.answerer.trained.config.data.goal:
        return _ranking(scored, SIGNS[goal])
    if not result.baselines or np.isnan(result.ci95):
        return ""
    sign = 1 if result.metric == "accuracy" else -1
    name = max(result.baselines, key=lambda name: sign * result.baselines[name].mean)
    best = result.baselines[name]
    ours, theirs = (shown(result.metric, score.mean) for score in (result, best))
    claim = _CLAIMS.of(sign * best.difference, best.difference_ci95)
    return f"{claim}: {result.metric} {ours} against {theirs} for the best of them, {name}."


def _ranking(scored: Scored, sign: float) -> str:
    """A search needs only the order of a task's trials to be right."""
    trials = pd.DataFrame({"said": _point(scored.answers.distribution), "true": scored.data.labels})
    ranks = (sign * trials).groupby(scored.tasks()[0]).rank(pct=True)
    by_task = ranks.groupby(scored.tasks()[0])
    centred = ranks - by_task.transform("mean")
    if not centred.std().all() or len(centred) < 3:
        return ""
    favourites = ranks["true"][by_task["said"].idxmax()]
    return (
        f"Within tasks, predictions and scores have a rank correlation of {centred.corr().iloc[0, 1]:.2f}. "
        f"The trial that is predicted to be best is as good as {favourites.mean():.0%} of its task's."
    )


def _with_classes(scored: Scored, answer: ClassDistribution, result: Evaluation) -> Evaluation:
    """Add the log-loss and the confusions. A label that is none of the model's classes is always missed."""
    codes, labels = scored.codes, scored.answerer.trained.likelihood.labels().astype(str)
    truths = np.where(codes < 0, scored.data.labels.astype(str), labels[codes])
    if lacking := listing(scored.unknown_classes()):
        warn(f"The model lacks these classes, whose examples count as wrong: {lacking}.")
    losses = -answer.logits.log_softmax(1).numpy()[np.arange(len(codes)), codes]
    losses = np.where(codes < 0, WORST_LOG_LOSS, losses.clip(max=WORST_LOG_LOSS))
    wrong = _point(answer) != codes
    mistakes = Counter(zip(truths[wrong].tolist(), labels[_point(answer)][wrong].tolist(), strict=True))
    return replace(
        result,
        log_loss=_summary(scored, "log_loss", _weights(scored) * losses),
        confusions=[(true, said, count) for (true, said), count in mistakes.most_common()],
    )


def _with_uncertainty(scored: Scored, result: Evaluation) -> Evaluation:
    """Add the measures of the intervals or sets, overall and for groups of rows."""
    trained, answer, measures = scored.answerer.trained, scored.answers.distribution, region_measures(scored)
    tasks, weights = scored.tasks()[0], _weights(scored)
    figures = {name: estimate(weights * values, tasks[:, None]) for name, values in measures.items()}
    if "abstained" in measures and (is_stranger := scored.codes < 0).any() and not is_stranger.all():
        figures["abstained"] = estimate(measures["abstained"][~is_stranger].astype(float))
        figures["strangers_caught"] = estimate(measures["abstained"][is_stranger].astype(float))
    queries = pd.DataFrame({"task": tasks, "covered": measures["coverage"]})
    if isinstance(answer, NumberDistribution):
        columns = {
            "size": measures["width"],
            "predicted level": _point(answer),
            "squared error": measures["mae"] ** 2,
        }
    else:
        columns = {"size": measures["set_size"], "class": scored.data.labels.astype(str)}
    if scored.rows.times is not None:
        times, latest = torch.tensor(scored.rows.times), torch.tensor(scored.answerer.latest[scored.routes])
        if (ahead := trained.scenario.steps_ahead(times, latest)) is not None:
            columns["horizon"] = trained.scenario.horizons(ahead).numpy()
    return replace(
        result,
        uncertainty={name: figure.mean for name, figure in figures.items()},
        uncertainty_ci95={name: figure.ci95 for name, figure in figures.items()},
        coverage=coverage_by_group(queries.assign(**columns)) if tasks.any() else [],
    )
