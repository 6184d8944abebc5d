"""A new kind of input is one class, and one line in the table of formats."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from made import QUICK

import taskwise
from taskwise.data.base import Encoded, Format, Queries
from taskwise.data.collection import Collection
from taskwise.data.formats import FORMATS


@dataclass
class Strands:
    sequences: list[str]
    species: list[str]


class Dna(Format, frozen=True):
    """A sequence becomes the share of each letter that training saw."""

    kind: str = "dna"
    letters: str

    @classmethod
    def read(cls, given, config, training):
        if isinstance(given, Strands):
            return Collection("dna", np.array(given.sequences), np.array(given.species))
        return None

    @classmethod
    def fit(cls, data, config):
        return cls(letters="".join(sorted(set("".join(data.inputs)))))

    @classmethod
    def fingerprint(cls, inputs):
        return " ".join(inputs).encode()

    @property
    def shape(self):
        return (len(self.letters),)

    def queries(self, given, config):
        return Queries(given, None, pd.DataFrame({"sequence": given}))

    def encode(self, inputs):
        return Encoded(np.float32([[s.count(letter) / len(s) for letter in self.letters] for s in inputs]))


def test_a_toy_kind_of_input_goes_through_fit_adapt_save_load_and_predict(monkeypatch, tmp_path):
    monkeypatch.setitem(FORMATS, "dna", Dna)
    random = np.random.default_rng(0)
    shares = np.repeat(random.dirichlet([1] * 4, 12), 10, 0)
    sequences = ["".join(random.choice(list("ACGT"), 50, p=p)) for p in shares]
    run = taskwise.fit(Strands(sequences, [f"s{n // 10}" for n in range(120)]), steps=3, shots=2, set=QUICK)
    assert run.evaluate(episodes=20).mean > 0.7

    run.adapt(Strands(["AAAC", "AAAT", "GGGC", "GGTG"], ["a", "a", "g", "g"])).save(tmp_path / "model")
    table = taskwise.load(tmp_path / "model").predict_table(["GGGG", "AACA"])
    assert table[["sequence", "prediction"]].to_numpy().tolist() == [["GGGG", "g"], ["AACA", "a"]]
    with pytest.raises(taskwise.TaskwiseError, match="as in training"):
        run.adapt((np.eye(4), [0, 0, 1, 1]))
