"""`make gpu`'s plan, as far as a CPU can check it."""

import gpu
import pytest
from made import make_photos

from taskwise.studies import running

COUNTING = """
import pathlib, signal, sys, time
count = pathlib.Path(sys.argv[1])
def save(*_):
    count.write_text("saved")
    sys.exit(130)
signal.signal(signal.SIGTERM, save)
time.sleep(0 if count.exists() else 60)
"""


def test_a_slice_stops_its_step_and_the_next_goes_on_past_a_failure(tmp_path):
    steps = [
        gpu.Step("first", ["-c", "print('once')"]),
        gpu.Step("long", ["-c", COUNTING, str(tmp_path / "checkpoint")]),
        gpu.Step("broken", ["-c", "raise SystemExit(2)"]),
        gpu.Step("lacking", ["-c", ""], data="absent"),
        gpu.Step("last", ["-c", ""]),
    ]
    lacking = "needs: taskwise data get absent"
    assert list(gpu.work(steps, tmp_path, 4).values()) == ["done", "begun", "to do", lacking, "to do"]
    assert list(gpu.work(steps, tmp_path, 600).values()) == ["done", "done", "failed", lacking, "done"]
    assert (tmp_path / "first.log").read_text() == "once\n"


def test_the_full_plan_has_every_cell_of_tables_3_and_6(cli, photos, tmp_path, monkeypatch):
    class Planned(Exception):
        pass

    def plan_only(pieces, _):
        raise Planned([piece.name for piece in pieces])

    monkeypatch.setattr(running, "_run_pieces", plan_only)
    for site in range(4):
        make_photos(tmp_path / "sites" / f"site{site}", seed=site)
    names = {"cifar-fs": [], "fc100": [], "pacs": []}
    for step in gpu.plan(tmp_path, small=False):
        if "study" in step.arguments:
            swaps = {"cuda": "cpu", step.data: tmp_path / "sites" if step.data == "pacs" else photos}
            words = step.arguments[2:4] + [swaps.get(word, word) for word in step.arguments[4:]]
            with pytest.raises(Planned) as planned:
                cli(*words)
            names[step.data] += planned.value.args[0]
    assert (
        len(set(names["cifar-fs"])) == len(set(names["fc100"])) == 2 * 3 * 4
    )  # encoders, heads, regularizers
    assert len(set(names["pacs"])) == 9 * 4  # methods, held-out domains
