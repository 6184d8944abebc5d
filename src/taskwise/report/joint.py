"""The sections of a page about several targets that say what the targets do for each other."""

from typing import Any

from taskwise.api.joint import JointRun
from taskwise.joint.model import JointModel
from taskwise.joint.results import CORRELATIONS, GAINS
from taskwise.report.page import Panel, Section, rounded
from taskwise.report.search import search_section

_LISTED = 12


def joint_section(name: str, subject: JointRun | JointModel, inputs: Any) -> Section:
    """Make the opening section of a run or a model. A model's has its answers to any `inputs`."""
    if subject.goals_:
        return search_section(name, subject, inputs)
    panels = [Panel("Correlations", [CORRELATIONS], table=rounded(subject.correlations), wide=True)]
    if isinstance(subject, JointRun):
        panels.append(Panel("Gains", [GAINS], table=rounded(subject.gains()), wide=True))
    elif inputs is not None:
        answers = subject.predict_table(inputs)
        text = [f"The first {min(len(answers), _LISTED)} of {len(answers):,}, with their 90% intervals."]
        panels.append(Panel("Answers", text, table=rounded(answers.head(_LISTED)), wide=True))
    return Section(name, "The targets inform each other. The sections below are of each by itself.", panels)
