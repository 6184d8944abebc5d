"""The domain generalisation methods, by name.

A method is a function of a `Phase` and its own options that yields one job for each of its phases. Each job
is trained, and its best weights are restored, before the next one is requested.
"""

from collections.abc import Callable, Iterator

from taskwise.domains.job import DomainJob
from taskwise.domains.methods.agg import agg
from taskwise.domains.methods.crossgrad import crossgrad
from taskwise.domains.methods.feature_critic import feature_critic
from taskwise.domains.methods.metareg import metareg, metareg_final_layer
from taskwise.domains.methods.reptile import reptile

METHODS: dict[str, Callable[..., Iterator[DomainJob]]] = {
    "agg": agg,
    "reptile": reptile,
    "crossgrad": crossgrad,
    "metareg": metareg,
    "metareg-fl": metareg_final_layer,
    "feature-critic": feature_critic,
}
