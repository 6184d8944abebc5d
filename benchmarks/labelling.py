"""What labels that `suggest` chooses are worth, beside as many random ones.

    python benchmarks/labelling.py images [--part val]
    python benchmarks/labelling.py tables

Images: each of ten seeds splits a part of CIFAR-FS in half. Forty labels are chosen from one half, and
prototypes of ResNet-18's features classify the other half among all classes, with or without a label.
The features are computed once, and then given to `suggest` as arrays. A spoiled pool also has 1,000 near
copies of one image and 30 random vectors, whose labels are of no use.

Tables: a fifth of the tasks are unseen. Five labels are chosen among each one's rows, and the score is the
RMSE on all of its rows.
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import taskwise
from taskwise.evaluation.intervals import estimate
from taskwise.inference.suggesting.options import Options

ENCODER, LABELS = "timm:resnet18.a1_in1k", 40
PROTOTYPES = {"encoder.neck": False, "validation.episodes": 10, "validation.calibration_episodes": 50}
TABLES = {
    "chick_weight": ("Chick", "weight"),
    "remifentanil": ("Subject", "log_conc"),
    "virkler_cracks": ("specimen", "cycles"),
    "cheese_sales": ("RETAILER", "log_volume"),
}


def features(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    images = Options.read(taskwise.load(ENCODER).trained_for_queries(folder, ()), folder)
    return images.features.numpy(), np.array(
        [Path(path).parent.name for path in images.queries.shown["path"]]
    )


def shown(values: pd.Series) -> str:
    mean = estimate(values.to_numpy())
    return f"{mean.mean:.3g} ± {mean.ci95:.2g}"


def images(data: Path, part: str) -> None:
    run = taskwise.fit(features(data / "cifar-fs/val"), encoder="identity", steps=0, set=PROTOTYPES)
    inputs, labels = features(data / "cifar-fs" / part)
    scores = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        pool, test = np.split(random.permutation(len(labels)), 2)
        first = pool[taskwise.suggest(run, inputs[pool], count=LABELS // 2)]
        second = pool[run.adapt((inputs[first], labels[first])).suggest(inputs[pool], LABELS // 2)]
        copies = inputs[pool[0]] + random.normal(0, 2e-4, (1000, inputs.shape[1]))
        spoiled = np.concatenate(
            [inputs[pool], copies, random.normal(size=(30, inputs.shape[1]))], dtype="f4"
        )
        originals = np.concatenate([pool, np.full(len(spoiled) - len(pool), pool[0])])
        chosen = {
            "random": random.choice(pool, LABELS, replace=False),
            "suggested at once": pool[taskwise.suggest(run, inputs[pool], count=LABELS)],
            "suggested in two rounds": np.concatenate([first, second]),
            "suggested from a spoiled pool": np.unique(
                originals[taskwise.suggest(run, spoiled, count=LABELS)]
            ),
        }
        said = {name: run.adapt((inputs[n], labels[n])).predict(inputs[test]) for name, n in chosen.items()}
        scores.append({name: 100 * np.mean(answers == labels[test]) for name, answers in said.items()})
    accuracy = pd.DataFrame(scores)
    for name, values in accuracy.items():
        print(f"{name:<30} {shown(values):<12} minus random: {shown(values - accuracy['random'])}")


def tables(data: Path) -> None:
    for name, (task, target) in TABLES.items():
        frame, random = pd.read_csv(data / "league" / f"{name}.csv"), np.random.default_rng(0)
        tasks = random.permutation(frame[task].unique())
        is_new = frame[task].isin(tasks[: len(tasks) // 5])
        run = taskwise.fit(frame[~is_new], task=task, target=target, learner="gp", set={"data.folds": 0})
        new = frame[is_new].groupby(task).filter(lambda rows: len(rows) > 5)
        supports = [new.iloc[taskwise.suggest(run, new.drop(columns=target), count=5)]]
        supports += [new.groupby(task).sample(5, random_state=seed) for seed in range(10)]
        ours, *others = (np.mean((run.adapt(rows).predict(new) - new[target]) ** 2) for rows in supports)
        print(f"{name:<16} {new[task].nunique()} tasks: RMSE ratio {np.sqrt(ours / np.mean(others)):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["images", "tables"])
    parser.add_argument("--part", default="test")
    arguments, folder = parser.parse_args(), Path(os.environ["TASKWISE_DATA"])
    os.environ["TASKWISE_QUIET"] = "1"
    warnings.simplefilter("ignore", taskwise.TaskwiseWarning)
    if arguments.kind == "images":
        images(folder, arguments.part)
    else:
        tables(folder)
