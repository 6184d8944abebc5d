"""Every example of the manual runs as written, on a small budget, and prints what its page shows."""

import difflib
import re
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import timm
from made import QUICK
from made_text import make_sentence_model
from outputs import EXAMPLE, PAGES, ROOT, results

import taskwise
from taskwise.config import Config
from taskwise.config.options import overrides
from taskwise.domains.config import ProtocolConfig
from taskwise.samples import tables
from taskwise.studies import demo

real_fit = taskwise.fit


def small_fit(data, *, set=(), steps=None, minutes=None, **options):
    small = QUICK | {"training.pretrain_batch": 8, "data.folds": 0, "validation.combine": False}
    return real_fit(data, steps=2, set=small | overrides(set), **options)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """An empty folder. Tiny untrained networks stand in for the hub's, and training takes a few steps."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TASKWISE_QUIET", "0")
    make_sentence_model(
        Path("sentence-transformers/all-MiniLM-L6-v2")
    )  # a folder is found before the hub's model
    tiny = partial(timm.models.ResNet, timm.models.resnet.BasicBlock, [1] * 4, 0, channels=[16] * 4)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: tiny())
    monkeypatch.setattr("taskwise.encoders.pretrained.Expects.size_for", lambda *_: 32)
    monkeypatch.setattr(taskwise, "fit", small_fit)
    monkeypatch.setattr("taskwise.planning.forecasting.fit", small_fit)
    monkeypatch.setattr(
        taskwise,
        "fit_domains",
        partial(lambda real, *a, **o: real(*a, **o | {"steps": 4}), taskwise.fit_domains),
    )


def has_the_form(printed, shown):
    """Whether a CSV header is the same, and most words are. A small budget changes numbers and verdicts."""
    headers = re.findall(r"^[a-z_]+(?:,\w+)+$", shown.partition("\n")[0])
    words = [re.findall(r"[^\W\d]+|\d", re.sub(r"\d[\d.,e+-]*", "0", text)) for text in (printed, shown)]
    blocks = difflib.SequenceMatcher(None, *words, autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks)
    return set(headers) <= set(printed.splitlines()) and shared >= 0.5 * max(map(len, words)) and bool(shown)


def test_the_comparison_of_forms_ignores_numbers_and_notices_the_rest():
    shown = "shop,prediction,lower\ns1,50.25,36\n"
    assert has_the_form("shop,prediction,lower\ns1,7,-1e-05\n", shown)
    assert not has_the_form("shop,mean,lower\ns1,50.25,36\n", shown)
    assert not has_the_form("The error is 3.", "rmse 3 on 20 rows")
    assert not has_the_form("", "")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_the_examples_run_and_print_what_is_shown(page, desk):
    changed = [
        result
        for result in results(page.read_text("utf-8"))
        if not has_the_form(result.printed, result.shows)
    ]
    assert not changed, "Run make docs. Now printed:\n" + "\n".join(result.printed for result in changed)


def test_the_pages_can_be_followed_in_one_folder():
    code = "".join(example["code"] for page in PAGES for example in EXAMPLE.finditer(page.read_text("utf-8")))
    written = Counter(re.findall(r'--(?:out|plot) (\S+)|out="(.*?)"', code))
    assert len(written) > 30 and max(written.values()) == 1


def test_the_documented_learner_is_the_tested_file():
    code = (ROOT / "examples/kernel_learner.py").read_text("utf-8")
    assert code in (ROOT / "docs/extending.md").read_text("utf-8")
    assert code.count("\n") < 60


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: \S+\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert set(taskwise.__all__) <= set(listed)


def test_every_setting_is_listed():
    sections = [value for value in Config().model_dump().values() if isinstance(value, dict)]
    keys = {key for section in [*sections, ProtocolConfig().model_dump()] for key in section}
    assert keys <= set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text("utf-8")))


@pytest.mark.parametrize("extra", [True, False])
def test_the_demo(extra, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "fit", small_fit)
    table, searches = tables.fertility(), demo.past_searches(8, 10)
    monkeypatch.setattr(demo, "past_searches", lambda: searches)
    monkeypatch.setattr(demo, "fertility", lambda: table[table["country"] < "D"] if extra else None)
    printed = cli("demo", "--out", tmp_path).out
    assert ("Births per woman" in printed, "needs the demo extra" in printed) == (extra, not extra)
    assert "support mean" in printed
    assert "no history" in printed
    assert {"curves.png", "report.html"} <= {path.name for path in tmp_path.iterdir()}
