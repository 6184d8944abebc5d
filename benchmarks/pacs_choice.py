"""The defaults of domain training, by validation accuracy on three sources of PACS. No target is scored."""

import sys

from timing import CPU, DATA

from taskwise.config import DataConfig
from taskwise.defaults.candidates import domain_config
from taskwise.domains.reading import read_domains
from taskwise.domains.training import train_method
from taskwise.fitting.domains import DomainTrainer
from taskwise.training import ALONE
from taskwise.training.workspace import Workspace

RESNET = {"training.steps": 80, "protocol.checks": 1, "data.image_size": 112}
SMALL = {"encoder.tune": "layer4", "data.image_size": 64, "training.steps": 50, "protocol.checks": 1}
DINO = {"encoder.name": "hf:facebook/dinov2-small", "data.max_per_class": 50}
TRIALS = {
    "rate": (RESNET, [{"training.rate": rate, "protocol.head_gain": 1} for rate in (3e-4, 1e-3, 3e-3, 1e-2)]),
    "head": (RESNET, [{"training.rate": rate} for rate in (3e-3, 1e-2)]),
    "size": (RESNET, [{"training.rate": 1e-2, "data.image_size": 160}]),
    "tanh": (RESNET, [{}, {"regularizers.tanh.where": "last"}]),
    "l2sp": (SMALL, [{"regularizers.l2sp.weight": weight} for weight in (0.1, 0.01, 0.001, 0.0001)]),
    "dino": (
        DINO,
        [{"data.image_size": size, "protocol.head_gain": gain} for size in (112, 140) for gain in (1, 0)],
    ),
}

if __name__ == "__main__":
    for shared, trials in (TRIALS[name] for name in sys.argv[1:] or TRIALS):
        domains = read_domains(DATA / "pacs", DataConfig(max_per_class=shared.get("data.max_per_class")))
        for trial in trials:
            config = domain_config(domains.data, shared | trial)
            setup = DomainTrainer(domains, {}, CPU).prepared(config, domains.names[:3], ALONE)[2]
            print(f"{trial}: {1 - train_method(setup.phase, Workspace()).lowest[0]:.1%}", flush=True)
