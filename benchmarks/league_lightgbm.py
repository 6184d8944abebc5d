"""LightGBM on each row's columns and its support's statistics, tuned on validation tasks."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
from league_tables import Predict, Table

TRAINING_SHOTS = (5, 0, 5, 1, 5, 20)
ROWS = 30_000
"""Episodes are drawn, with those shots in turn, until they hold about this many queries."""


class Columns:
    """A table's inputs as numbers, with each category as a code that training gave it."""

    def __init__(self, table: Table, train: pd.DataFrame) -> None:
        inputs = train.drop(columns=[table.task, table.target])
        self.names = list(inputs)
        self.levels = {
            name: pd.Index(cells.dropna().unique())
            for name, cells in inputs.items()
            if name in table.codes or not pd.api.types.is_numeric_dtype(cells)
        }
        self.categorical = [self.names.index(name) for name in self.levels]
        numbers = self(train).astype(float)
        within = numbers.groupby(train[table.task]).var().mean() / numbers.var()
        self.varying = [name for name in self.names if within[name] > 0.02]
        self._mean, self._scale = numbers.mean(), numbers.std()

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        codes = {name: levels.get_indexer(rows[name]) for name, levels in self.levels.items()}
        return rows[self.names].assign(**codes)

    def standard(self, rows: pd.DataFrame, names: list[str]) -> np.ndarray:
        """Those columns with mean 0 and deviation 1, and the mean in empty cells."""
        return ((self(rows)[names] - self._mean[names]) / self._scale[names]).fillna(0).to_numpy(float)


def with_statistics(
    table: Table, columns: Columns, classes: np.ndarray, given: pd.DataFrame, asked: pd.DataFrame
) -> pd.DataFrame:
    """The queries' columns, the support's summary, and how each query lies to its nearest and last rows."""
    truth, tasks = given[table.target].to_numpy(), given[table.task].to_numpy()
    values = pd.DataFrame(truth[:, None] == classes if table.classes else truth[:, None], dtype=float)
    wanted = ["mean", "count"] if table.classes else ["mean", "count", "std", "min", "max"]
    parts = [values.groupby(tasks).agg(wanted).reindex(asked[table.task]).to_numpy(float)]
    pairs = pd.DataFrame({"task": asked[table.task].to_numpy()}).reset_index(names="query")
    pairs = pairs.merge(pd.DataFrame({"task": tasks}).reset_index(names="row"))
    here, there = (columns.standard(rows, columns.varying) for rows in (asked, given))
    gaps = here[pairs["query"]] - there[pairs["row"]]
    is_category = np.isin(columns.varying, list(columns.levels))
    pairs["distance"] = np.where(is_category, 2.0 * (gaps != 0), gaps**2).sum(1)
    pairs["age"] = -given[table.order].to_numpy()[pairs["row"]] if table.order else pairs["row"]
    for key in ("distance", "age") if table.order else ("distance",):
        best = pairs.sort_values(key).drop_duplicates("query")
        facts = np.column_stack([values.to_numpy()[best["row"]], best["distance"], gaps[best.index]])
        parts.append(pd.DataFrame(facts, best["query"]).reindex(range(len(asked))).to_numpy())
    centres = pd.DataFrame(there).groupby(tasks).mean().reindex(asked[table.task]).to_numpy()
    return pd.DataFrame(np.column_stack([columns(asked).to_numpy(float), *parts, here - centres]))


def tuned(table: Table, train: pd.DataFrame, support: str) -> Predict:
    """Choose the leaves, the rounds and whether to start from the support's mean; then use every task."""
    columns, classes = Columns(table, train), np.sort(train[table.target].unique())

    def examples(rows: pd.DataFrame, shots: tuple[int, ...], count: int) -> tuple[pd.DataFrame, np.ndarray]:
        inputs, truths = [], []
        for seed, size in enumerate(itertools.islice(itertools.cycle(shots), 60), 1):
            for given, asked in table.episodes(rows, support, size, 1, seed):
                asked = asked.sample(min(len(asked), count // len(shots)), random_state=0)
                inputs.append(with_statistics(table, columns, classes, given, asked))
                truths.append(asked[table.target].to_numpy())
            if sum(map(len, truths)) >= count:
                break
        truth = np.concatenate(truths)
        return pd.concat(inputs), np.searchsorted(classes, truth) if table.classes else truth

    def start(inputs: pd.DataFrame, centred: bool) -> np.ndarray:
        overall = np.full(len(inputs), train[table.target].mean())
        return inputs[len(columns.names)].fillna(overall[0]).to_numpy() if centred else overall

    def dataset(inputs: pd.DataFrame, truth: np.ndarray, centred: bool) -> lightgbm.Dataset:
        truth = truth if table.classes else truth - start(inputs, centred)
        return lightgbm.Dataset(inputs.to_numpy(), truth, categorical_feature=columns.categorical)

    inner, validation = table.hold_out(train, 0.25)
    fitting, checking = examples(inner, TRAINING_SHOTS, ROWS), examples(validation, (5,), ROWS // 4)
    common = {"learning_rate": 0.08, "feature_fraction": 0.7, "verbose": -1, "num_threads": 1}
    common |= {"objective": "multiclass", "num_class": len(classes)} if table.classes else {}
    trials = []
    for leaves, centred in itertools.product((6, 40), (False,) if table.classes else (False, True)):
        settings = common | {"num_leaves": leaves, "min_data_in_leaf": 40}
        booster = lightgbm.train(
            settings,
            dataset(*fitting, centred),
            600,
            [dataset(*checking, centred)],
            callbacks=[lightgbm.early_stopping(25, verbose=False)],
        )
        trials.append((*booster.best_score["valid_0"].values(), booster.best_iteration, centred, settings))
    _, rounds, centred, settings = min(trials, key=lambda trial: trial[0])
    booster = lightgbm.train(settings, dataset(*examples(train, TRAINING_SHOTS, ROWS), centred), rounds)

    def predict(given: pd.DataFrame, asked: pd.DataFrame) -> pd.DataFrame:
        inputs = with_statistics(table, columns, classes, given, asked)
        said = booster.predict(inputs.to_numpy())
        if table.classes:
            return pd.DataFrame(said, columns=classes)
        return pd.DataFrame({"prediction": said + start(inputs, centred)})

    return predict
