"""The page on a monitoring: its verdict, its alarms, and the tests that came nearest to one."""

import pandas as pd

from taskwise.inference.monitoring.checks import FALSE_ALARMS, Check
from taskwise.inference.monitoring.result import Monitoring
from taskwise.report.page import Panel, Section, rounded

_MOST_SHOWN = 40
_ADVICE = {"keep": "Keep it", "update": "Update it", "fit": "Fit again"}


def monitoring_section(found: Monitoring) -> Section:
    """Build the panels about what `monitor` found."""
    panels = [
        Panel("Alarms", [f"of {len(found.checks):,} tests"], headline=str(len(found.alarms))),
        Panel("The model", headline=_ADVICE[found.advice]),
    ]
    panels += [
        Panel(
            f"{check.subject}: {check.aspect}",
            [f"expected: {_shown(check, check.expected)}"],
            headline=_shown(check, check.observed),
        )
        for check in found.checks
        if check.is_headline
    ]
    if found.drifted:
        panels.append(
            Panel("What has changed", [str(check) for check in found.alarms[:_MOST_SHOWN]], wide=True)
        )
    if found.tasks:
        faults = {task: [c for c in found.alarms if task in c.tasks] for task in found.tasks[:_MOST_SHOWN]}
        rows = [
            (task, ", ".join(f"{c.subject} ({c.aspect})" for c in checks)) for task, checks in faults.items()
        ]
        text = f"The first {len(rows)} of {len(found.tasks):,}."
        panels.append(
            Panel("The tasks at fault", [text], table=rounded(pd.DataFrame(rows, columns=["task", "in"])))
        )
    if remarks := found.remarks():
        panels.append(Panel("Also", remarks))
    nearest = sorted(found.checks, key=lambda check: check.p_value)[:_MOST_SHOWN]
    table = pd.DataFrame(map(vars, nearest), columns=["subject", "aspect", "observed", "expected", "p_value"])
    text = f"The p-values allow for the number of tests, and one below {FALSE_ALARMS} is an alarm."
    panels.append(Panel("The tests that came nearest to an alarm", [text], table=rounded(table), wide=True))
    return Section("Monitoring", found.verdict, panels)


def _shown(check: Check, value: float) -> str:
    return f"{value:.4g}" if check.aspect == "rmse" else f"{value:.0%}"
