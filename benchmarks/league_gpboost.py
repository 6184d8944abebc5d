"""GPBoost, with its random effects, its trees and its rounds chosen on validation tasks."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import gpboost
import numpy as np
import pandas as pd
from league_lightgbm import Columns
from league_tables import LEVELS, Predict, Table, answers
from scipy import stats

CHECKS = (2, 5, 10, 20, 35, 55, 80, 120, 180, 260, 400, 600, 1000)
"""The rounds at which a trial is scored. It ends when two checks in a row bring nothing."""

SECONDS = 12
"""A trial also ends at its first check after this much CPU time."""

CROSSED = 30
"""A category with more levels than this is a crossed random effect, and no input of the trees."""


@dataclass(frozen=True)
class Setting:
    """Every setting has a random intercept. `effects` adds `slopes` or a Gaussian `process` in each task."""

    effects: str = "intercept"
    leaves: int = 8
    line_search: bool = True
    rounds: int = 0
    solver: str = "default"
    likelihood: str = "gaussian"
    """One of GPBoost's own, or `lognormal`, which is its Gaussian likelihood on the target's logarithm."""


def normal(mean: np.ndarray, spread: np.ndarray, logged: bool) -> pd.DataFrame:
    """The mean and the quantiles of a normal value, or of one whose logarithm is normal."""
    quantiles = pd.DataFrame(mean[:, None] + spread[:, None] * stats.norm.ppf(LEVELS), columns=LEVELS)
    if logged:
        return np.exp(quantiles.assign(prediction=mean + spread**2 / 2))
    return quantiles.assign(prediction=mean)


def counts(mean: np.ndarray, variance: np.ndarray, shape: float, quantiles: bool) -> pd.DataFrame:
    """The mean and, from 2,000 draws, the quantiles of a negative binomial whose log-mean is normal."""
    said = pd.DataFrame({"prediction": np.exp(mean + variance / 2)})
    if not quantiles:
        return said
    rates = np.exp(mean + variance**0.5 * stats.norm.ppf((np.arange(2000)[:, None] + 0.5) / 2000))
    draws = np.random.default_rng(0).negative_binomial(shape, shape / (shape + rates.clip(max=1e12)))
    return said.join(
        pd.DataFrame(np.quantile(draws, LEVELS, axis=0, method="inverted_cdf").T, columns=LEVELS)
    )


class Model:
    """One booster with its random effects; for more than two classes, one for each against the rest."""

    def __init__(self, table: Table, train: pd.DataFrame, setting: Setting) -> None:
        self.table, self.train, self.setting, self.columns = table, train, setting, Columns(table, train)
        self.crossed = [name for name, levels in self.columns.levels.items() if len(levels) > CROSSED]
        self.classes = np.sort(train[table.target].unique())
        self.leading = self._leading_columns()
        self.boosters, self.effects = [], []
        settings = {"learning_rate": 0.1, "num_leaves": setting.leaves, "min_data_in_leaf": 10}
        settings |= {"verbose": -1, "num_threads": 1, "line_search_step_length": setting.line_search}
        small = [self.columns.names.index(name) for name in self.columns.levels if name not in self.crossed]
        for truth in self._truths(train):
            rows = gpboost.Dataset(self._inputs(train), truth, categorical_feature=small)
            self.effects.append(self._random_effects(train))
            self.boosters.append(gpboost.Booster(settings, rows, gp_model=self.effects[-1]))

    def grow(self, rounds: int) -> None:
        for booster in self.boosters:
            for _ in range(rounds - booster.current_iteration()):
                booster.update()

    def predict(self, given: pd.DataFrame, asked: pd.DataFrame, quantiles: bool = True) -> pd.DataFrame:
        """Condition the random effects on the support, and on the training rows if effects are crossed."""
        known = pd.concat([self.train if self.crossed else self.train.head(20), given])
        design = {f"{key}_pred": value for key, value in self._design(asked).items()}
        said = []
        for booster, effects, truth in zip(self.boosters, self.effects, self._truths(known), strict=True):
            before, after = (
                booster.predict(self._inputs(rows), ignore_gp_model=True, pred_latent=True)
                for rows in (known, asked)
            )
            parameters = effects.get_cov_pars(format_pandas=False)
            model = self._random_effects(known)
            if self.table.classes:
                answer = model.predict(
                    y=truth, cov_pars=parameters, offset=before, offset_pred=after, **design
                )
                said.append(answer["mu"])
            elif self.setting.likelihood == "negative_binomial":
                shape = effects.get_aux_pars(format_pandas=False)
                model.set_optim_params({"init_aux_pars": shape, "estimate_aux_pars": False})
                design |= {"offset": before, "offset_pred": after, "predict_response": False}
                answer = model.predict(y=truth, cov_pars=parameters, predict_var=True, **design)
                return counts(answer["mu"], answer["var"], shape[0], quantiles)
            else:
                answer = model.predict(y=truth - before, cov_pars=parameters, predict_var=True, **design)
                seen = self._values(self.train)
                mean, spread = (after + answer["mu"]) * seen.std() + seen.mean(), answer["var"] ** 0.5
                return normal(mean, spread * seen.std(), self.setting.likelihood == "lognormal")
        chances = np.column_stack(said if len(said) > 1 else [1 - said[0], said[0]])
        return pd.DataFrame(chances / chances.sum(1, keepdims=True), columns=self.classes)

    def _values(self, rows: pd.DataFrame) -> pd.Series:
        values = rows[self.table.target]
        return np.log(values) if self.setting.likelihood == "lognormal" else values

    def _truths(self, rows: pd.DataFrame) -> list[np.ndarray]:
        truth = rows[self.table.target].to_numpy()
        if self.table.classes:
            return [1.0 * (truth == label) for label in self.classes[len(self.classes) == 2 :]]
        if self.setting.likelihood == "negative_binomial":
            return [truth.astype(float)]
        seen = self._values(self.train)
        return [(self._values(rows).to_numpy() - seen.mean()) / seen.std()]

    def _inputs(self, rows: pd.DataFrame) -> np.ndarray:
        return self.columns(rows).assign(**dict.fromkeys(self.crossed, 0)).to_numpy(float)

    def _leading_columns(self) -> list[str]:
        """The order column and the numbers that go most with the target within tasks: three at most."""
        names = [name for name in self.columns.varying if len(self.columns.levels.get(name, ())) <= 2]
        frame = pd.DataFrame(self.columns.standard(self.train, names), columns=names)
        frame = frame - frame.groupby(self.train[self.table.task].to_numpy()).transform("mean")
        strength = frame.corrwith(pd.Series(self._truths(self.train)[0])).abs()
        return sorted(names, key=lambda name: (name != self.table.order, -strength[name]))[:3]

    def _design(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        groups = rows[[self.table.task, *self.crossed]].to_numpy().astype(str)
        design, leading = {"group_data": groups}, self.columns.standard(rows, self.leading)
        if self.setting.effects == "slopes":
            design["group_rand_coef_data"] = leading
        if self.setting.effects == "process":
            design |= {"gp_coords": leading, "cluster_ids": groups[:, 0]}
        return design

    def _random_effects(self, rows: pd.DataFrame) -> gpboost.GPModel:
        model = gpboost.GPModel(
            likelihood=self.setting.likelihood.replace("lognormal", "gaussian"),
            ind_effect_group_rand_coef=[1] * len(self.leading) if self.setting.effects == "slopes" else None,
            cov_function="matern_ard" if len(self.leading) > 1 else "matern",
            num_parallel_threads=1,
            matrix_inversion_method=self.setting.solver,
            **self._design(rows),
        )
        if self.setting.effects == "process":  # its own start fails if a column is constant in the first task
            variances = [0.3] * (3 if self.setting.likelihood in ("gaussian", "lognormal") else 2)
            model.set_optim_params({"init_cov_pars": np.array(variances + [2.0] * len(self.leading))})
        return model


class Search:
    """Try each kind of random effects, and then other trees with the best. One trial scores every support."""

    def __init__(self, table: Table, train: pd.DataFrame, likelihood: str) -> None:
        self.table, self.train, self.likelihood = table, train, likelihood
        self.losses: dict[str, dict[Setting, float]] = {support: {} for support in table.supports}
        self._refitted: dict[Setting, Model] = {}
        self._inner, self._validation = table.hold_out(train, 0.25)
        model = Model(table, self._inner, Setting(likelihood=likelihood))
        self._try(Setting())
        if model.leading:
            self._try(Setting("slopes"))
        if model.leading and not model.crossed:  # a process for each task cannot join a crossed effect
            self._try(Setting("process"))
        for effects in {self._choice(support).effects for support in table.supports}:
            self._try(Setting(effects, leaves=48))
            self._try(Setting(effects, leaves=16, line_search=False))

    def best(self, support: str) -> Predict:
        """The chosen setting, fitted on all the training tasks."""
        setting = self._choice(support)
        print(f"  {setting}: validation loss {self.losses[support][setting]:.5g}")
        if setting not in self._refitted:
            self._refitted[setting] = Model(self.table, self.train, setting)
            self._refitted[setting].grow(setting.rounds)
        return self._refitted[setting].predict

    def _choice(self, support: str) -> Setting:
        return min(self.losses[support], key=self.losses[support].__getitem__)

    def _try(self, setting: Setting) -> None:
        setting = replace(setting, likelihood=self.likelihood)
        try:
            self._score_while_growing(setting)
        except gpboost.basic.GPBoostError:  # its conjugate gradients can fail
            for support, losses in self.losses.items():
                self.losses[support] = {
                    s: loss for s, loss in losses.items() if replace(s, rounds=0) != setting
                }
            with suppress(gpboost.basic.GPBoostError):  # the rounds before a second failure still count
                self._score_while_growing(replace(setting, solver="cholesky"))

    def _score_while_growing(self, setting: Setting) -> None:
        model, lowest, idle = Model(self.table, self._inner, setting), dict.fromkeys(self.losses, np.inf), 0
        deadline, predict = time.process_time() + SECONDS, partial(model.predict, quantiles=False)
        for rounds in CHECKS:
            model.grow(rounds)
            idle += 1
            for support, losses in self.losses.items():
                loss = answers(self.table, predict, self._validation, support, 5, 2)["loss"].mean()
                losses[replace(setting, rounds=rounds)] = loss
                if loss < 0.998 * lowest[support]:
                    lowest[support], idle = loss, 0
            if idle == 2 or time.process_time() > deadline:
                break
