"""Made-up messages to an online shop, with the team that should answer each."""

import tomllib
from importlib.resources import files

import numpy as np
import pandas as pd

_SORTED = ["billing", "delivery", "login", "returns"]


def tickets() -> dict[str, pd.DataFrame]:
    """Five labelled messages for four teams, an inbox to sort, and an archive of all teams."""
    by_team = tomllib.loads(files(__package__).joinpath("tickets.toml").read_text("utf-8"))
    rows = [(message, team) for team, messages in by_team.items() for message in messages]
    table = pd.DataFrame(rows, columns=["message", "team"])
    place = table.groupby("team").cumcount()
    ours = table[table["team"].isin(_SORTED)].assign(place=place).sort_values(["place", "team"])
    place = ours.pop("place")
    strangers = pd.DataFrame({"message": ["Do you have any summer jobs for students?"]})

    random, agent = np.random.default_rng(0), np.arange(len(table)) % 8
    minutes = 15 + 8 * table["team"].isin(["billing", "damage", "returns"]) + random.normal(0, 3, 8)[agent]
    handled = table[["message"]].assign(agent=[f"agent {number + 1}" for number in agent])
    return {
        "labelled.csv": ours[place < 5],
        "inbox.csv": pd.concat([strangers, ours.loc[place >= 6, ["message"]]]),
        "more_labelled.csv": ours[place == 5],
        "archive.csv": table,
        "handled.csv": handled.assign(minutes=random.normal(minutes, 1).round(1)),
    }
