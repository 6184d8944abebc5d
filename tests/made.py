"""Small data sets with a known structure."""

import numpy as np
import pandas as pd
from PIL import Image

QUICK = {"validation.episodes": 10, "validation.calibration_episodes": 5, "validation.checks": 2}


def make_photos(folder, classes=3, each=6, seed=0, size=16, tint=0):
    """Each class is a coarse pattern of colours, under noise."""
    noise = np.random.default_rng(seed)
    for number in range(classes):
        pattern = np.kron(
            np.random.default_rng(number).uniform(40, 215, (2, 2, 3)), np.ones((size // 2, size // 2, 1))
        )
        (folder / f"kind{number:02}").mkdir(parents=True)
        for image in range(each):
            pixels = (pattern + tint + noise.normal(0, 20, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"kind{number:02}" / f"{image}.png")
    return folder


def make_table(tasks=30, rows=24, seed=0, first=0):
    """Each shop has its own level and its own slope in price. The noise has deviation 0.5."""
    random = np.random.default_rng(seed)
    shop = np.repeat(np.arange(tasks), rows)
    price, day = random.normal(size=len(shop)).round(3), random.choice(["weekday", "weekend"], len(shop))
    level, slope = random.normal(50, 4, tasks), random.normal(-2, 3, tasks)
    sales = level[shop] + slope[shop] * price + 3 * (day == "weekend") + random.normal(0, 0.5, len(shop))
    names = [f"{number + first:03}" for number in shop]
    return pd.DataFrame({"shop": names, "price": price, "day": day, "sales": sales.round(2)})


def make_visits(patients=60, correlation=0.8, seed=0, visits=12):
    """Two outcomes, whose patients' levels and whose noise both have this correlation."""
    random, patient = np.random.default_rng(seed), np.repeat(np.arange(patients), visits)
    level, noise = (
        random.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)
        for count in (patients, len(patient))
    )
    dose, ward = random.normal(size=len(patient)), random.choice(["a", "b", "c"], len(patient))
    outcomes = (level[patient] + 0.5 * noise + dose[:, None] * [1, -1] + (ward == "b")[:, None]) * [1, 5] + [
        0,
        40,
    ]
    names = [f"p{seed}-{number}" for number in patient]
    return pd.DataFrame({"patient": names, "dose": dose, "ward": ward}).join(
        pd.DataFrame(outcomes, columns=["bilirubin", "albumin"])
    )


def make_clusters(classes=20, each=20, width=8, seed=0):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), each)
    return (
        2 * random.normal(size=(classes, width))[labels] + random.normal(size=(len(labels), width))
    ).astype("f4"), labels


def make_domains(each=60, seed=0):
    random = np.random.default_rng(seed)
    labels, domains = np.tile(np.arange(3), each), np.repeat(["a", "b", "c"], each)
    inputs = 3 * np.eye(3, 5)[labels] + random.normal(size=(3 * each, 5)) + (domains == "b")[:, None] * 0.5
    return inputs.astype("f4"), labels, domains
