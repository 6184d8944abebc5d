"""Your own recurrent or attention network: fit, save, load and predict, on short texts as token ids.

    python examples/own_network.py clinc150.csv gru prototype

The CSV has the columns `text` and `label`. A fifth of its classes are kept from `fit`. The model then gets
five examples for each of five of them, again and again, and labels the rest of their texts.
"""

import re
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import taskwise

BUCKETS, WIDTH, LONGEST = 4096, 64, 20
SETTINGS = {
    "prototype": {"episodes.ways": 20, "episodes.queries": 2, "training.batch": 1, "training.rate": 0.01},
    "maml": {"learner.steps": 2, "learner.rate": 0.3, "training.batch": 2, "training.rate": 0.01},
}


def token_ids(text: str) -> list[int]:
    """Each word is hashed to an id from 1 up, so that 0 is left for padding."""
    words = re.findall(r"\w+", text.lower())[:LONGEST] or [""]
    return [1 + zlib.crc32(word.encode()) % (BUCKETS - 1) for word in words]


def mean_over_words(states: Tensor, ids: Tensor) -> Tensor:
    is_word = (ids > 0)[..., None]
    return (states * is_word).sum(1) / is_word.sum(1)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(BUCKETS, WIDTH, padding_idx=0)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        words = self.words(ids)
        return mean_over_words(words + self.gru(words)[0], ids)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(BUCKETS, WIDTH, padding_idx=0)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True, norm_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        return mean_over_words(self.layer(self.words(ids), src_key_padding_mask=ids == 0), ids)


def accuracy_on_new_classes(run: taskwise.Run, texts: pd.DataFrame, draws: int) -> np.ndarray:
    """One accuracy for each group of five classes, as the mean over some draws of its support."""
    classes, accuracies = np.random.default_rng(0).permutation(sorted(set(texts["label"]))), []
    for five in classes[: len(classes) // 5 * 5].reshape(-1, 5):
        task = texts[texts["label"].isin(five)]
        for draw in range(draws):
            support = task.groupby("label").sample(5, random_state=draw)
            queries = task.drop(support.index)
            model = run.adapt((list(support["ids"]), support["label"]))
            accuracies.append(np.mean(model.predict(list(queries["ids"])) == queries["label"]))
    return np.reshape(accuracies, (-1, draws)).mean(1)


def main(csv: str, network: str = "gru", learner: str = "prototype", steps: int | str = 300) -> None:
    make = {"gru": Recurrent, "attention": Attention}[network]
    texts = pd.read_csv(csv).query("label != 'oos'")
    texts["ids"] = texts["text"].map(token_ids)
    is_new = texts["label"].isin(sorted(set(texts["label"]))[::5])
    known, new = texts[~is_new], texts[is_new]
    settings = SETTINGS[learner] | {"data.pad": 0, "data.held_out": (0.15, 0.0), "validation.checks": 3}
    settings |= {"validation.episodes": 30, "validation.calibration_episodes": 10}

    def fit(steps: int) -> taskwise.Run:
        torch.manual_seed(0)
        data = (list(known["ids"]), known["label"])
        return taskwise.fit(data, encoder=make(), learner=learner, steps=steps, set=settings)

    run = fit(int(steps))
    with tempfile.TemporaryDirectory() as folder:
        run.save(Path(folder, "run"))
        loaded = taskwise.load(Path(folder, "run"), encoder=make())  # any module of the same architecture
    for name, scored in {"untrained": fit(0), "trained": run, "saved and loaded": loaded}.items():
        groups = accuracy_on_new_classes(scored, new, draws=3)
        print(f"{name:<18}{groups.mean():.1%}, from {groups.min():.0%} to {groups.max():.0%} by group")


if __name__ == "__main__":
    main(*sys.argv[1:])
