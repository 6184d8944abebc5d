"""Every `sh` and `python` block of the manual runs, in order within its page, on small made data."""

import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import pytest
import timm
from made import QUICK, make_photos, make_table, make_visits
from made_text import TOPICS, make_sentence_model, make_texts
from made_trials import make_trials

import taskwise
from taskwise.config import Config
from taskwise.config.options import overrides
from taskwise.domains.config import ProtocolConfig
from taskwise.studies import demo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
real_fit = taskwise.fit


def small_fit(data, *, set=(), steps=None, minutes=None, **options):
    small = QUICK | {"training.pretrain_batch": 8, "data.folds": 0}
    return real_fit(data, steps=2, set=small | overrides(set), **options)


@pytest.fixture
def desk(tmp_path, monkeypatch, photos):
    """The files that the manual speaks of. A tiny untrained ResNet stands in for the hub's."""
    monkeypatch.chdir(tmp_path)
    make_table(12).to_csv("shops.csv", index=False)
    make_table(2, 6, first=50).to_csv("new_shops.csv", index=False)
    make_table(2, 3, first=50).drop(columns="sales").to_csv("next_week.csv", index=False)
    make_table(2, 2, first=50, seed=1).to_csv("more_rows.csv", index=False)
    make_visits(12).to_csv("visits.csv", index=False)
    make_visits(2, seed=1, visits=3).drop(columns="bilirubin").to_csv("first_visits.csv", index=False)
    make_visits(2, seed=1, visits=1).assign(bilirubin=None).to_csv("today.csv", index=False)
    runpy.run_path(str(ROOT / "examples/monthly_sales.py"))
    trials = make_trials().rename(columns={"job": "dataset", "loss": "accuracy"})
    is_new = trials["dataset"] == trials["dataset"].iloc[0]
    trials[~is_new].to_csv("trials.csv", index=False)
    trials[is_new].drop(columns="accuracy").to_csv("candidates.csv", index=False)
    trials[is_new][:3].to_csv("results.csv", index=False)
    trials[is_new][3:5].to_csv("more_results.csv", index=False)
    tickets = make_texts(TOPICS, 12).set_axis(["message", "team"], axis=1)
    tickets.to_csv("archive.csv", index=False)
    tickets[:36:3].to_csv("labelled.csv", index=False)
    tickets[36:48:3].to_csv("more_labelled.csv", index=False)
    tickets[["message"]][:48].to_csv("inbox.csv", index=False)
    tickets[:60].assign(agent=[*"abcdef"] * 10, minutes=range(60)).to_csv("handled.csv", index=False)
    make_sentence_model(Path("intfloat/e5-small-v2"))  # a folder of that name is found before the hub's model
    Path("photos").symlink_to(photos)
    for number, name in enumerate(["examples", "unlabelled", "sites/north", "sites/east", "sites/west"]):
        make_photos(Path(name), each=5, seed=number)
    tiny = partial(timm.models.ResNet, timm.models.resnet.BasicBlock, [1] * 4, 0, channels=[4] * 4)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: tiny())
    monkeypatch.setattr("taskwise.encoders.pretrained.Expects.size_for", lambda *_: 32)
    monkeypatch.setattr(taskwise, "fit", small_fit)
    monkeypatch.setattr("taskwise.planning.forecasting.fit", small_fit)
    monkeypatch.setattr(
        taskwise,
        "fit_domains",
        partial(lambda real, *a, **o: real(*a, **o | {"steps": 4}), taskwise.fit_domains),
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_the_examples_run(page, desk, cli):
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, str(page), "exec"), {"__name__": "example"})
            continue
        for line in code.splitlines():
            words = shlex.split(line)
            ended = cli(*words[words.index("taskwise") + 1 :])  # test_ranks.py starts real ranks
            assert ended.code == 0, f"{line}: {ended.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text("utf-8")):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_documented_learner_is_the_tested_file():
    code = (ROOT / "examples/kernel_learner.py").read_text("utf-8")
    assert code in (ROOT / "docs/extending.md").read_text("utf-8")
    assert code.count("\n") < 60


def test_the_reference_is_what_the_docstrings_say():
    page = runpy.run_path(str(ROOT / "docs/write_api.py"))["page"]()
    assert page == (ROOT / "docs/api.md").read_text("utf-8"), "run make docs"


def test_every_setting_is_listed():
    sections = [value for value in Config().model_dump().values() if isinstance(value, dict)]
    keys = {key for section in [*sections, ProtocolConfig().model_dump()] for key in section}
    assert keys <= set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text("utf-8")))


@pytest.mark.parametrize("extra", [True, False])
def test_the_demo(extra, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "fit", small_fit)
    table, searches = demo.fertility(), demo.past_searches(8, 10)
    monkeypatch.setattr(demo, "past_searches", lambda: searches)
    monkeypatch.setattr(demo, "fertility", lambda: table[table["country"] < "D"] if extra else None)
    printed = cli("demo", "--out", tmp_path).out
    assert ("Births per woman" in printed, "needs the demo extra" in printed) == (extra, not extra)
    assert "support mean" in printed
    assert "no history" in printed
    assert {"curves.png", "report.html"} <= {path.name for path in tmp_path.iterdir()}
