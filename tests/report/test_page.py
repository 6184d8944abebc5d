import json
import os
import re
import shutil
import subprocess

import pytest
from made import QUICK, make_domains, make_table

import taskwise

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "<script>$x_{</script>"
PROBE = """<iframe src="{name}" style="width: {width}px; border: 0" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({{
    overflow: root.scrollWidth - root.clientWidth,
    broken: [...page.images].filter(image => !image.naturalWidth).length,
    empty: [...page.querySelectorAll('article')].filter(panel => panel.children.length < 2).length,
    requests: this.contentWindow.performance.getEntriesByType('resource').length,
    panels: page.querySelectorAll('article').length}})"></iframe>"""


@pytest.fixture(scope="module")
def page(photo_run, tmp_path_factory):
    table = make_table(tasks=12).rename(columns={"price": MARKUP})
    table["shop"] += MARKUP
    options = {"task": "shop", "target": "sales", "learner": "ridge", "set": QUICK | {"data.folds": 0}}
    runs = [
        taskwise.fit(table, steps=steps, policy=policy, **options)
        for steps, policy in ((2, "constant"), (20, "conditional"))
    ]
    domains = taskwise.fit_domains(make_domains(), method="agg", holdout="c", steps=8).runs["c"]
    return taskwise.write_report(
        *runs, photo_run, domains, out=tmp_path_factory.mktemp("page") / "report.html"
    )


def test_the_page_has_every_panel_and_users_text_stays_text(page):
    text = page.read_text()
    titles = [
        "Against the baselines",
        "Learning curves",
        "Generalisation gap",
        "What examples buy",
        "Which columns matter",
        "Examples needed",
        "The worst tasks",
    ]
    titles += [
        "The worst classes",
        "Calibration",
        "What the policy chose",
        "ingredients",
        "Command and configuration",
    ]
    assert [title for title in titles if title not in text] == []
    assert "against run 1" in text
    assert "<th>between tasks, at least</th>" in text
    assert "<script" not in text
    assert "&lt;script&gt;" in text
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)', text))


@pytest.mark.skipif(BROWSER is None, reason="no Chromium is installed")
@pytest.mark.parametrize("width", [1280, 380])
def test_the_page_in_a_browser(page, width, tmp_path):
    probe = page.with_name(f"probe{width}.html")
    probe.write_text("<body>" + PROBE.format(name=page.name, width=width))
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = subprocess.run(
        [BROWSER, *flags, "--dump-dom", probe.as_uri()], capture_output=True, text=True, timeout=120
    )
    found = json.loads(re.search(r"<body>(\{.*\})", shown.stdout)[1])
    assert found.pop("panels") > 20
    assert found == {"overflow": 0, "broken": 0, "empty": 0, "requests": 0}
