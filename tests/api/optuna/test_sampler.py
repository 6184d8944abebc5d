"""Real Optuna studies."""

import pickle

import numpy as np
import optuna
import pandas as pd
import pytest
from made_trials import ONE_MODEL, trials_run
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import taskwise
from taskwise import OptunaSampler, TaskwiseError, TaskwiseWarning

IMAGES, DIGITS = load_digits(return_X_y=True)


def svm_objective(digits):
    inputs, labels = (values[np.isin(DIGITS, digits)] for values in (IMAGES, DIGITS))

    def accuracy(trial):
        options = {
            "C": trial.suggest_float("C", 1e-3, 1e3, log=True),
            "kernel": trial.suggest_categorical("kernel", ["rbf", "poly", "sigmoid"]),
            "gamma": trial.suggest_float("gamma", 1e-7, 1, log=True),
            "class_weight": trial.suggest_categorical("class_weight", [None, "balanced"]),
        }
        if options["kernel"] == "poly":
            options["degree"] = trial.suggest_int("degree", 1, 5)
        elif options["kernel"] == "sigmoid":
            options["coef0"] = trial.suggest_float("coef0", -1, 1, step=0.25)
        if options["gamma"] > 0.3:
            raise ArithmeticError("diverged")
        if options["C"] < 0.003:
            raise optuna.TrialPruned
        return SVC(**options).fit(inputs[:50], labels[:50]).score(inputs[50:250], labels[50:250])

    return accuracy


def loss(trial):
    handicap = {"adam": 1, "lion": 2}.get(trial.suggest_categorical("method", ["adam", "sgd", "lion"]))
    handicap = handicap or 4 * (trial.suggest_float("momentum", 0, 1) - 0.8) ** 2
    return (np.log10(trial.suggest_float("rate", 1e-6, 1, log=True)) + 3.8) ** 2 + handicap


def studied(objective, sampler, trials, direction="minimize", **options):
    study = optuna.create_study(direction=direction, sampler=sampler)
    study.optimize(objective, n_trials=trials, catch=ArithmeticError, **options)
    return study


def test_a_study_of_a_real_model_starts_from_earlier_studies():
    def at_random(digits, seed):
        return studied(svm_objective(digits), optuna.samplers.RandomSampler(seed), 40, "maximize")

    earlier = [at_random([n, n + 1, n + 3, n + 5], n).trials_dataframe().assign(study=n) for n in range(5)]
    history = pd.concat(earlier)
    assert set(history["state"]) == {"COMPLETE", "PRUNED", "FAIL"}
    run = taskwise.fit(history, task="study", target="value", goal="maximise", steps=10, set=ONE_MODEL)

    study = studied(svm_objective([1, 7, 8, 9]), OptunaSampler(run, seed=0), 10, "maximize")
    ours, random = (
        each.trials_dataframe()["value"].fillna(0) for each in (study, at_random([1, 7, 8, 9], 9))
    )
    assert len(ours) == 10
    assert ours[0] > random.median()
    assert ours.max() >= random.max() - 0.01


def test_it_minimises_with_conditional_parameters_and_repeats_itself():
    study = studied(loss, OptunaSampler(trials_run(), seed=0), 12)
    assert study.trials[0].params["method"] == "sgd"
    assert study.best_value < 0.05
    again = studied(loss, pickle.loads(pickle.dumps(OptunaSampler(trials_run(), seed=0))), 4)
    assert [trial.params for trial in again.trials] == [trial.params for trial in study.trials[:4]]


def test_it_leaves_a_region_in_which_trials_are_pruned():
    def objective(trial):
        value = loss(trial)
        if trial.params["method"] == "sgd":
            trial.report(0.0, step=0)
            raise optuna.TrialPruned
        return value

    trials = studied(objective, OptunaSampler(trials_run(), seed=0), 14).trials
    assert sum(trial.params["method"] == "sgd" for trial in trials[8:]) <= 2


def test_trials_that_run_together_differ():
    study = studied(loss, OptunaSampler(trials_run(), seed=0), 4, n_jobs=2)
    running = [study.ask() for _ in range(4)]
    rates = [trial.suggest_float("rate", 1e-6, 1, log=True) for trial in running]
    for trial in running:
        loss(trial)
    points = np.column_stack([np.log10(rates), [trial.params.get("momentum", -1) for trial in running]])
    assert (np.abs(points[:, None] - points).max(2) + np.eye(4)).min() > 0.05


def test_narrow_ranges_grids_and_enqueued_values_are_kept_to():
    def objective(trial):
        method = trial.suggest_categorical("method", ["adam", "sgd"])
        rate = trial.suggest_categorical("rate", [1e-3, 0.1])
        return rate + (method == "adam") + trial.suggest_int("momentum", 0, 1)

    study = optuna.create_study(sampler=OptunaSampler(trials_run(), seed=0))
    study.enqueue_trial({"rate": 0.1})
    study.optimize(objective, n_trials=10)
    assert study.trials[0].params["rate"] == 0.1
    assert study.best_params == {"method": "sgd", "rate": 1e-3, "momentum": 0}
    assert len({tuple(trial.params.values()) for trial in study.trials[:4]}) == 4


def test_what_the_run_has_never_seen_goes_to_optuna():
    def objective(trial):
        trial.suggest_categorical("method", ["sgd", "muon"])
        return trial.suggest_int("layers", 1, 9) + abs(
            np.log10(trial.suggest_float("rate", 1e-6, 1, log=True))
        )

    with pytest.warns(TaskwiseWarning) as caught:
        study = studied(objective, OptunaSampler(trials_run(), seed=0), 5)
    messages = [str(warning.message) for warning in caught if warning.category is TaskwiseWarning]
    assert messages == [
        "The run has never seen the parameter 'method' as muon, so TPESampler chooses it.",
        "The run has never seen the parameter 'layers' vary, so TPESampler chooses it.",
    ]
    assert len({trial.params["layers"] for trial in study.trials}) > 1
    assert 1e-5 < study.trials[0].params["rate"] < 1e-2


def test_a_contrary_study_and_a_run_without_a_goal_are_refused(table_run):
    with pytest.raises(TaskwiseError, match=r'is to maximize\. Create the study with direction="minimize"'):
        studied(loss, OptunaSampler(trials_run()), 1, "maximize")
    with pytest.raises(TaskwiseError, match="fitted on past trials"):
        OptunaSampler(table_run)
