"""The learning rate of the default ResNet-18, by accuracy on the sources of PACS. No target is scored."""

from timing import CPU, DATA

from taskwise.api.domain_defaults import domain_config
from taskwise.api.domains import DomainTrainer
from taskwise.config import DataConfig
from taskwise.domains.reading import read_domains
from taskwise.domains.training import train_method
from taskwise.training import ALONE
from taskwise.training.workspace import Workspace

if __name__ == "__main__":
    domains = read_domains(DATA / "pacs", DataConfig())
    for rate in (3e-4, 1e-3, 3e-3, 1e-2):
        config = domain_config(
            domains.data, {"training.rate": rate, "training.steps": 80, "protocol.checks": 1}
        )
        setup = DomainTrainer(domains, {}, CPU).prepared(config, domains.names[:3], ALONE)[2]
        print(f"rate {rate:g}: {1 - train_method(setup.phase, Workspace()).lowest[0]:.1%}", flush=True)
