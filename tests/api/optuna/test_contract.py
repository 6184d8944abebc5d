"""The sampler keeps Optuna's contract, whatever the space."""

import numpy as np
import optuna
import pandas as pd
import pytest
from made_trials import ONE_MODEL, SPACE, laboratory_run, reacted, trials_run
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

import taskwise
from taskwise import OptunaSampler

pytestmark = pytest.mark.filterwarnings("ignore:QMCSampler is experimental", "ignore:The run has never seen")

optuna.logging.set_verbosity(optuna.logging.ERROR)

DISTRIBUTIONS = [
    FloatDistribution(-3, 0.7),
    FloatDistribution(1e-7, 30, log=True),
    FloatDistribution(0.1, 0.9, step=0.2),
    FloatDistribution(1e6, 1e6 + 1),
    FloatDistribution(2, 2),
    IntDistribution(-4, 8, step=3),
    IntDistribution(1, 1000, log=True),
    *map(CategoricalDistribution, ([True, False], [None, "balanced"], ["sqrt", 0.5, 1.0, None], ["a", "A"])),
    *map(CategoricalDistribution, ([f"model {n}" for n in range(13)], [1e-5, 0.1], [16, 32, 64])),
]


def random_tree(random, name="", depth=0):
    """Two parameters, whose names differ only in case, and perhaps a choice among further trees."""
    leaves = {name + letter: DISTRIBUTIONS[random.integers(len(DISTRIBUTIONS))] for letter in "kK"}
    count = random.integers(2, 4) if depth == 0 or (depth == 1 and name.endswith("0")) else 0
    return name, leaves, [random_tree(random, f"{name}b{n}", depth + 1) for n in range(count)]


def walk(trial, tree):
    """Ask for the parameters on one path, and return the name of its end."""
    name, leaves, branches = tree
    for key, distribution in leaves.items():
        trial._suggest(key, distribution)
    if not branches:
        return name
    if name:  # a number can be a parent too
        return walk(trial, branches[trial.suggest_int(f"{name} which", 0, len(branches) - 1)])
    return walk(
        trial, branches[int(trial.suggest_categorical("which", [f"#{n}" for n in range(len(branches))])[1])]
    )


def ends(tree):
    return [end for branch in tree[2] for end in ends(branch)] or [tree[0]]


def history(objective, studies=4, trials=30):
    frames = []
    for seed in range(studies):
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        study.optimize(objective, trials)
        frames.append(study.trials_dataframe().assign(study=seed))
    return pd.concat(frames)


def fitted(frame, **options):
    return taskwise.fit(
        frame, task="study", target="value", goal="minimise", steps=2, **{"set": ONE_MODEL} | options
    )


@pytest.mark.parametrize("seed", range(2))
def test_every_value_is_allowed_and_every_branch_is_reached(seed):
    """The history has a favourite branch, and no score of the new study says that another may be better."""
    tree, reached = random_tree(np.random.default_rng(seed)), []
    run = fitted(history(lambda trial: ends(tree).index(walk(trial, tree))))
    study = optuna.create_study(sampler=OptunaSampler(run, seed=seed))
    while set(reached) != set(ends(tree)):
        assert len(reached) < 20
        reached.append(walk(trial := study.ask(), tree))
        study.tell(trial, len(reached))
        for name, distribution in trial.distributions.items():
            assert distribution._contains(distribution.to_internal_repr(trial.params[name]))
            assert isinstance(distribution, IntDistribution) <= (type(trial.params[name]) is int)
    assert reached[0] == ends(tree)[0]


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_the_history_decides_among_choices_of_any_kind():
    def objective(trial):
        models, sizes = [f"model {n}" for n in range(12)], [[8], [8, 8], [16, 8]]
        loss = models.index(trial.suggest_categorical("model", models)) / 4
        loss += sum(trial.suggest_categorical("sizes", sizes)) / 8
        return loss + 2 * (trial.suggest_categorical("weight", [None, "balanced"]) is None)

    study = optuna.create_study(sampler=OptunaSampler(fitted(history(objective, trials=50)), seed=0))
    study.optimize(objective, 3)
    assert study.best_params == {"model": "model 0", "sizes": [8], "weight": "balanced"}


def rate(trial):
    return np.log10(trial.suggest_float("rate", 1e-6, 1, log=True))


def test_constraints_are_learned_from_the_study():
    def objective(trial):
        trial.study._storage.set_trial_system_attr(trial._trial_id, "constraints", [rate(trial) + 4.5])
        return (rate(trial) + 3) ** 2

    study = optuna.create_study(sampler=OptunaSampler(trials_run(), seed=0))
    study.optimize(objective, 12)
    met = [trial.value for trial in study.trials[4:] if trial.params["rate"] <= 10**-4.5]
    assert len(met) >= 5
    assert min(met) < 1.7**2


def test_a_constraint_that_the_run_measured_is_met_at_once():
    past = history(lambda trial: (rate(trial) + 3) ** 2, studies=8, trials=12)
    past["system_attrs_constraints:slow"] = np.log10(past["params_rate"]) + 4.5
    few = {"data.folds": 0, "data.held_out": (0.25, 0), "validation.calibration_episodes": 10}
    study = optuna.create_study(
        sampler=OptunaSampler(fitted(past, measured="system_attrs_constraints:slow", set=few))
    )
    assert -5.8 < rate(study.ask()) <= -4.4


def test_several_directions_get_both_ends_of_the_front():
    def objective(trial):
        trial.suggest_float("temperature", *SPACE["temperature"])
        trial.suggest_int("cycles", *SPACE["cycles"])
        trial.suggest_categorical("base", SPACE["base"])
        return reacted(pd.DataFrame([trial.params]), 70).loc[0, ["yield", "cost"]].tolist()

    study = optuna.create_study(
        directions=["maximize", "minimize"], sampler=OptunaSampler(laboratory_run(), seed=0)
    )
    study.optimize(objective, 6)
    cycles = [trial.params["cycles"] for trial in study.best_trials]
    assert len(cycles) >= 5
    assert min(cycles) <= 2 < 6 <= max(cycles)


def test_a_fallback_that_samples_jointly_does_so():
    fallback = optuna.samplers.QMCSampler(seed=0)
    study = optuna.create_study(sampler=OptunaSampler(trials_run(), seed=0, fallback=fallback))
    study.optimize(lambda trial: rate(trial) + trial.suggest_float("new", 0, 1), 5)
    assert sorted(trial.params["new"] for trial in study.trials[1:]) == pytest.approx([0, 0.25, 0.5, 0.75])
