"""Deciding whether an order column is a calendar that tasks share, or each task's own clock."""

from taskwise.compute.console import note
from taskwise.config import DataConfig, Settings
from taskwise.data.collection import Collection
from taskwise.data.shared_clock import clock_evidence


def calendar_settings(data: Collection, config: DataConfig) -> Settings:
    """Settle `data.forecast` where the user has left it open, and say which reading was taken."""
    if data.times is None or config.forecast is not None or config.goal is not None:
        return {}
    evidence = clock_evidence(data, config)
    if evidence.is_shared:
        reading, remedy = (
            "a calendar that all tasks share",
            "If it is each task's own clock, pass --no-forecast",
        )
    else:
        reading, remedy = "each task's own clock", "To predict past the table's end, pass --forecast"
    note(f"{config.order!r} is taken as {reading}, since {evidence.reason}. {remedy}.")
    return {"data.forecast": evidence.is_shared}
