"""The panels about a search: a run's replay on held-out tasks, and a model's Pareto front."""

from collections.abc import Iterator, Mapping
from itertools import combinations, islice
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from taskwise.api.joint import JointRun
from taskwise.evaluation.regret import Replay
from taskwise.evaluation.tally import OURS
from taskwise.joint.model import JointModel
from taskwise.report import figures
from taskwise.report.page import Panel, Section, rounded

_MOST_TASKS, _MOST_PAIRS, _MOST_ROWS = 6, 6, 30


def search_section(name: str, subject: JointRun | JointModel, inputs: Any) -> Section:
    """Make the opening section of a search with several targets. A model's answers any `inputs`."""
    aims = " and ".join(f"{goal} {target}" for target, goal in subject.goals_.items())
    if isinstance(subject, JointRun):
        replay = subject.evaluate()
        assert isinstance(replay, Replay)
        panels = list(replay_panels(replay))
    else:
        panels = list(_front_panels(subject))
        if inputs is not None:
            panels.append(
                Panel("Answers", table=rounded(subject.predict_table(inputs).head(_MOST_ROWS)), wide=True)
            )
    return Section(name, f"A search to {aims}.", panels)


def replay_panels(replay: Replay) -> Iterator[Panel]:
    """Yield the trials that the history saves, the final regret, and each method's regret trial by trial."""
    yield Panel("Trials saved", [replay.verdict], headline=f"{replay.trials_saved:,}")
    text = [f"Give or take {replay.ci95:.1%}, on {replay.setting}.", replay.meaning]
    yield Panel("Distance from the best", text, headline=f"{replay.mean:.1%}")
    curves = pd.DataFrame(replay.regret).assign(trials=range(1, len(replay.regret[OURS]) + 1))
    curves = curves.melt("trials", var_name="method", value_name="distance from the best")
    figure = figures.lines(curves, "trials", "distance from the best", "method")
    text = ["A portfolio is a fixed list of past tasks' best. No history is the same search from scratch."]
    yield Panel("The search, replayed on held-out tasks", text, figure)


def _front_panels(model: JointModel) -> Iterator[Panel]:
    """Yield a plot and a table of the Pareto front of each of the first tasks that have one."""
    trials, front = model._log, model.front()
    for task in islice(dict.fromkeys(trials.tasks[front.index]), _MOST_TASKS):
        own = front[trials.tasks[front.index] == task]
        title = "The Pareto front" + f" of {model.tasks_[task]}" * (len(model.tasks_) > 1)
        tried = trials.frame[trials.tasks == task]
        text = [f"Of {len(tried):,} trials, {len(own):,} are beaten in every objective by no other."]
        if len(trials.goals) > 1:
            yield Panel(title, text, _front_figure(tried, own, trials.goals))
        yield Panel(title, text * (len(trials.goals) == 1), table=rounded(own.head(_MOST_ROWS)), wide=True)


def _front_figure(tried: pd.DataFrame, front: pd.DataFrame, goals: Mapping[str, str]) -> Figure:
    """Plot each pair of objectives. With just two, a staircase bounds what the front dominates."""
    pairs = list(combinations(goals, 2))[:_MOST_PAIRS]
    figure, axes = figures._new_figure(len(pairs), columns=2)
    for plot, (x, y) in zip(axes, pairs, strict=True):
        plot.plot(tried[x], tried[y], ".", color=figures._COLOURS[-1], label="trials")
        best = front.sort_values(x, ascending=goals[x] == "minimise")
        plot.plot(best[x], best[y], "o", color=figures._COLOURS[0], label="the front")
        if len(goals) == 2:
            plot.step(best[x], best[y], where="post", color=figures._COLOURS[0])
        plot.set(xlabel=f"{figures._label(x)} (to {goals[x]})", ylabel=f"{figures._label(y)} (to {goals[y]})")
    figure.legend(*axes[0].get_legend_handles_labels(), loc=figures._BELOW, ncols=2, frameon=False)
    return figure
