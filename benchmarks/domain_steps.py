"""Steps of ResNet-18 on PACS: with and without the cached prefix, and under each method."""

from collections.abc import Callable
from itertools import count

import torch
from timing import CPU, DATA, race

from taskwise.config import DataConfig
from taskwise.defaults.candidates import domain_config
from taskwise.domains.methods import METHODS
from taskwise.domains.reading import read_domains
from taskwise.fitting.domains import DomainTrainer
from taskwise.training import ALONE

domains = read_domains(DATA / "pacs", DataConfig(max_per_class=4))


def step(method: str, **given: object) -> Callable[[], torch.Tensor]:
    """A step of the method's phase that is its own: MetaReg's first, and any other's last."""
    config = domain_config(domains.data, {"method.name": method, "data.image_size": 112} | given)
    phase = DomainTrainer(domains, {}, CPU).prepared(config, domains.names[:3], ALONE)[2].phase
    jobs, steps = METHODS[method](phase), count(10)
    job = next(jobs) if method.startswith("metareg") else list(jobs)[-1]
    return lambda: job.step(next(steps))


if __name__ == "__main__":
    for stage in ("layer3", "layer4", "none"):
        both = {
            name: step("agg", **{"protocol.cache": name == "cached", "encoder.tune": stage})
            for name in ("cached", "uncached")
        }
        for _ in range(2):
            torch.testing.assert_close(both["cached"](), both["uncached"](), rtol=1e-3, atol=1e-3)
        race(f"AGG with tune={stage}, equal losses", both)
    race("A step of each method", {method: step(method) for method in METHODS}, rounds=3)
