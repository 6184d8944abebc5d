"""Finding out from earlier trials when a setting is used, where nobody has said."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from taskwise.search.space import Choice, Domain, Range

_MOST_PARENTS = 3
_EXPLAINED = 0.9  # the share of a setting's absences that must be explained, as a crash leaves some empty


def inferred_conditions(name: str, domains: Mapping[str, Domain], trials: pd.DataFrame) -> dict[str, Domain]:
    """Return the values of other settings under which this one is used. There are none if no rule is found.

    Parents are added greedily, for ruling out the most trials that lack the setting and none that has it.

    >>> trials = pd.DataFrame({"kernel": ["rbf", "poly", "poly"], "degree": [None, 2, 3]})
    >>> inferred_conditions("degree", {"kernel": Choice(["rbf", "poly"]), "degree": Range(2, 3, 1)}, trials)
    {'kernel': Choice(options=['poly'])}

    Args:
        name: The setting.
        domains: The values of every setting.
        trials: A column for each, in which a setting that was not used is empty.
    """
    is_used, conditions = trials[name].notna().to_numpy() | domains[name].holds(None), {}
    if is_used.all() or not is_used.any():
        return {}
    cells = {each: trials[each].to_numpy() for each in domains}
    present = {each: pd.notna(cells[each]) | domain.holds(None) for each, domain in domains.items()}
    rules = {
        parent: _rule(domains[parent], cells[parent], is_used)
        for parent in sorted(domains, key=lambda each: isinstance(domains[each], Range))
        if present[parent][is_used].all() and present[parent].sum() > is_used.sum()
    }
    allows = {parent: holds(rule, cells[parent]) for parent, rule in rules.items()}
    unexplained = ~is_used
    for _ in range(min(_MOST_PARENTS, len(rules))):
        parent = min(allows, key=lambda each: (allows[each] & unexplained).sum())
        conditions[parent], unexplained = rules[parent], unexplained & allows.pop(parent)
        if unexplained.sum() <= (1 - _EXPLAINED) * (~is_used).sum():
            return conditions
    return {}


def holds(rule: Domain, cells: np.ndarray) -> np.ndarray:
    """Return which of these cells the rule allows. An empty one is None."""
    if isinstance(rule, Range):
        return (rule.low <= cells) & (cells <= rule.high)
    return np.array([rule.holds(cell) for cell in _with_none(cells)], bool)


def _with_none(cells: np.ndarray) -> list:
    return np.where(pd.isna(cells), np.array(None), cells).tolist()


def _rule(domain: Domain, cells: np.ndarray, is_used: np.ndarray) -> Domain:
    """Return the parent's values, less those that were only seen without the setting."""
    if isinstance(domain, Choice):
        only_without = set(_with_none(cells)) - set(_with_none(cells[is_used]))
        return Choice([option for option in domain.options if option not in only_without])
    low, high = cells[is_used].min(), cells[is_used].max()
    below, above = np.max([-np.inf, *cells[cells < low]]), np.min([np.inf, *cells[cells > high]])
    return Range((low + below) / 2, (high + above) / 2)
