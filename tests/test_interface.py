"""A program that was written against a release keeps working."""

import json
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
import released
import torch
from made import QUICK, make_table

import taskwise

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())
MADE_BY_TASKWISE = ("taskwise.Run", "taskwise.Model")  # their constructors take internal types


def test_every_public_name_exists():
    assert [getattr(taskwise, name).__name__ for name in taskwise.__all__] == taskwise.__all__


def still_takes(before, now):
    """Whether every call that suited the parameters `before` means the same under those `now`."""
    positional = [p for p in before if p[1] == "POSITIONAL_OR_KEYWORD"]
    defaults = {name: default for name, _, default in now}
    kept = all(name in defaults and default in ("required", defaults[name]) for name, _, default in before)
    added = [p for p in now if p[0] not in {name for name, _, _ in before}]
    optional = all(default != "required" or kind.startswith("VAR") for _, kind, default in added)
    return kept and optional and [p[:2] for p in now[: len(positional)]] == [p[:2] for p in positional]


def test_the_comparison_notices_each_kind_of_break():
    a, b = ["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert still_takes([a], [a, b])
    assert not any(still_takes(*pair) for pair in [([a, b], [a]), ([a, b], [b, a]), ([b], [b, a])])
    assert not still_takes([b], [[*b[:2], "2"]])


def test_every_released_name_keeps_its_signature():
    now = released.names()
    assert not RELEASED["names"].keys() - now.keys()
    changed = [name for name, before in RELEASED["names"].items() if not still_takes(before, now[name])]
    assert not set(changed) - set(MADE_BY_TASKWISE)


@pytest.mark.parametrize("words", RELEASED["commands"])
def test_every_released_command_keeps_its_flags_and_arguments(words):
    before, now = RELEASED["commands"][words], released.commands()[words]
    assert set(before["flags"]) <= set(now["flags"])
    assert now["arguments"][: len(before["arguments"])] == before["arguments"]


def test_every_released_setting_exists():
    assert not set(RELEASED["settings"]) - set(released.settings())


def test_a_library_call_leaves_the_process_as_it_found_it(tmp_path, monkeypatch):
    def use(folder):
        table = make_table(8, 8)
        run = taskwise.fit(table, task="shop", target="sales", encoder="mlp", steps=2, set=QUICK)
        run.evaluate(episodes=5)
        run.adapt(table).save(folder)
        taskwise.load(folder).predict_table(table)

    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, list(warnings.filters), torch.get_num_threads(), torch.is_grad_enabled()

    use(tmp_path / "first")  # other libraries add filters of their own as they are imported
    monkeypatch.setattr(
        "taskwise.compute.devices.reuse_freed_memory", lambda: pytest.fail("the allocator was tuned")
    )
    before = state()
    use(tmp_path / "second")
    assert state() == before
