"""What Tanh does to a pretrained ResNet-18's features before any training, with cartoon held out."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import CPU, DATA

from taskwise.config import DataConfig
from taskwise.defaults.candidates import domain_config
from taskwise.domains.reading import read_domains
from taskwise.evaluation import estimate
from taskwise.fitting.domains import DomainTrainer
from taskwise.training import ALONE

SHARED = {"data.image_size": 112, "encoder.tune": "layer4"}
TRIALS = {"ReLU": {}} | {f"Tanh {where}": {"regularizers.tanh.where": where} for where in ("last", "after")}

domains = read_domains(DATA / "pacs", DataConfig(max_per_class=100))
sources = [name for name in domains.names if name != "cartoon"]
seen, asked = np.concatenate([domains.rows(name) for name in sources]), domains.rows("cartoon")
labels, right = domains.data.labels, {}

for name, trial in TRIALS.items():
    config = domain_config(domains.data, SHARED | trial)
    setup = DomainTrainer(domains, {}, CPU).prepared(config, sources, ALONE)[2]
    features = setup.phase.sources.features(setup.pool_rows, setup.phase.classifier.extractor).numpy()
    centre = features[seen].mean(0)
    shared = np.square(centre).sum() / np.square(features[seen]).sum(1).mean()
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    right[name] = 100.0 * (probe.fit(features[seen], labels[seen]).predict(features[asked]) == labels[asked])
    change = estimate(right[name] - right["ReLU"])
    print(
        f"{name}: {(features < 0).mean():.0%} of features are negative, and {shared:.0%} of their square is "
        f"common to all images. A probe has {right[name].mean():.1f}% on {len(asked)} cartoons, "
        f"{change.mean:+.1f} ± {change.ci95:.1f}.",
        flush=True,
    )
