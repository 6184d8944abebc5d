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
    panels += [_tile(check) for check in found.checks if check.is_headline]
    if alarms := [str(check) for check in found.alarms[:_MOST_SHOWN]]:
        panels.append(Panel("What has changed", alarms, wide=True))
    if found.tasks:
        panels.append(_tasks_at_fault(found))
    if remarks := found.remarks():
        panels.append(Panel("Also", remarks))
    nearest = sorted(found.checks, key=lambda check: check.p_value)[:_MOST_SHOWN]
    table = pd.DataFrame(map(vars, nearest), columns=["subject", "aspect", "observed", "expected", "p_value"])
    text = f"The p-values allow for the number of tests, and one below {FALSE_ALARMS} is an alarm."
    panels.append(Panel("The tests that came nearest to an alarm", [text], table=rounded(table), wide=True))
    return Section("Monitoring", found.verdict, panels)


def _tile(check: Check) -> Panel:
    style = ".4g" if check.aspect == "rmse" else ".0%"
    text = [f"where {check.expected:{style}} was expected"]
    return Panel(f"{check.subject}: {check.aspect}", text, headline=f"{check.observed:{style}}")


def _tasks_at_fault(found: Monitoring) -> Panel:
    faults = [(task, f"{check.subject} ({check.aspect})") for check in found.alarms for task in check.tasks]
    table = pd.DataFrame(faults, columns=["task", "changes"]).groupby("task", sort=False).agg(", ".join)
    text = [f"The first {_MOST_SHOWN} of {len(table):,}."] * (len(table) > _MOST_SHOWN)
    return Panel("The tasks at fault", text, table=rounded(table.head(_MOST_SHOWN).reset_index()))
