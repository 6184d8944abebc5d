"""Which tasks an evaluation scores, and with which model."""

from dataclasses import dataclass, replace

import numpy as np

from taskwise.compute.console import note
from taskwise.data.collection import Collection
from taskwise.data.pool import AnyPool, FamilyPool
from taskwise.data.reading import Data
from taskwise.data.splits import usable
from taskwise.data.task_keys import ONE_TASK
from taskwise.errors import TaskwiseError, quietly
from taskwise.models.trained import Trained
from taskwise.scenarios import RandomRows, Synthetic


@dataclass(frozen=True)
class EvaluationSplit:
    """A model, tasks that it never saw, and those that it was trained on if they are at hand."""

    trained: Trained
    test: AnyPool
    train: AnyPool | None = None


def held_out_splits(models: list[Trained], data: Data) -> list[EvaluationSplit]:
    """Pair each model with its own test part of the data that it was fitted on."""
    if isinstance(data, FamilyPool):
        return [EvaluationSplit(trained, data, data) for trained in models]
    splits = []
    for trained in models:
        scenario = trained.scenario
        with quietly():
            pool = scenario.pool(data, trained.preprocessing)
        test = scenario.future(pool.only(trained.split.test))
        if not test.members:
            raise TaskwiseError("This run held out nothing to test on. Pass new data as DATA.")
        splits.append(EvaluationSplit(trained, test, scenario.past(pool.only(trained.split.train))))
    return splits


def new_split(models: list[Trained], data: Data, trained_on: Collection | None) -> EvaluationSplit:
    """Pair new data, or its `test/` part if it has one, with the first of the models that it can test.

    Args:
        models: The run's own model, and then any whose training ended earlier in time.
        data: The new data.
        trained_on: The run's training data, if that is at hand.
    """
    trained = models[0]
    if isinstance(data, FamilyPool):
        if trained.format.shape != (1,) or trained.method.problem.classification:
            raise TaskwiseError(
                f"{data.name} is regression on one number, and this run is not. Pass data like its own."
            )
        return EvaluationSplit(replace(trained, scenario=Synthetic()), data)
    if isinstance(trained.scenario, Synthetic):
        models = [replace(trained, scenario=RandomRows())]
    data = usable(scored_part(data, trained))
    for trained in models:
        scenario = trained.scenario
        test = scenario.future(scenario.pool(data, trained.preprocessing))
        if not test.members:
            continue
        if trained is not models[0]:
            note("No row is later than the run's own, so these are scored by its model from a past origin.")
        if trained_on is None:
            return EvaluationSplit(trained, test)
        with quietly():
            train = scenario.pool(trained_on, trained.preprocessing).only(trained.split.train)
        return EvaluationSplit(trained, test, scenario.past(train))
    raise TaskwiseError(
        "Training saw every time in this data, so it cannot test a forecast. Evaluate on later rows, or "
        "without DATA."
    )


def scored_part(data: Collection, trained: Trained) -> Collection:
    """Return new data's `test/` part or else all of it, grouped by task or by class as the run's own was."""
    if not trained.likelihood.is_shared:
        data = replace(data, tasks=None)
    elif data.tasks is None:
        data = replace(data, tasks=np.full(len(data), ONE_TASK))
    return (
        data[np.flatnonzero(data.parts == "test")]
        if data.parts is not None and "test" in data.parts
        else data
    )
