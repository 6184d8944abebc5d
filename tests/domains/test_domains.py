import copy
import json
import shutil

import numpy as np
import pytest
import torch
from made import make_domains, make_photos
from torch import nn

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.config import DataConfig
from taskwise.domains.classifier import Batch, Classifier
from taskwise.domains.job import DomainJob
from taskwise.domains.methods import METHODS
from taskwise.domains.methods.feature_critic import Critic, gradients
from taskwise.domains.methods.feature_critic import meta_loss as critic_loss
from taskwise.domains.methods.metareg import Penalty
from taskwise.domains.methods.metareg import meta_loss as penalty_loss
from taskwise.domains.reading import read_domains

SMALL = {
    "encoder": "conv4",
    "steps": 6,
    "set": {"encoder.width": 4, "training.batch": 6, "protocol.checks": 1},
}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    for number, name in enumerate(("east", "north", "west")):
        make_photos(folder / name, each=8, seed=number, tint=10 * number)
    return folder


@pytest.fixture
def network():
    torch.manual_seed(0)
    extractor = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.2))
    batches = [Batch(torch.randn(6, 3).double(), torch.arange(6) % 2, domain) for domain in range(2)]
    return Classifier(extractor, 4, [2]).double(), batches


@pytest.fixture
def diverge(monkeypatch):
    def at(phase, step):
        real, phases = DomainJob.step, {}

        def spoiled(job, index):
            number = phases.setdefault(type(job), len(phases))
            return real(job, index) * (np.nan if (number, index) == (phase, step) else 1)

        monkeypatch.setattr(DomainJob, "step", spoiled)

    return at


def assert_gradient_matches(loss, weights):
    directions = [torch.randn_like(weight) for weight in weights]
    found = sum((g * d).sum() for g, d in zip(torch.autograd.grad(loss(), weights), directions, strict=True))

    def at(step):
        for weight, direction in zip(weights, directions, strict=True):
            weight.data += step * direction
        return float(loss().detach())

    assert abs(found) > 1e-6
    assert float(found) == pytest.approx((at(1e-6) - at(-2e-6)) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("covariance", [False, True])
def test_the_critics_meta_gradient_matches_finite_differences(network, covariance):
    (classifier, batches), critic = network, Critic(4, 5, covariance, 1.0).double()

    def loss():
        torch.manual_seed(1)
        _, plain, auxiliary = gradients(classifier, critic, batches[:1])
        before = copy.deepcopy(classifier.state_dict())
        value = critic_loss(classifier, plain, auxiliary, batches[1:], 0.5)
        torch.testing.assert_close(classifier.state_dict(), before, atol=0, rtol=0)
        return value

    assert_gradient_matches(loss, list(critic.parameters()))


def test_the_virtual_networks_share_their_dropout(network):
    classifier, batches = network
    zeros = [0 * weight for weight in classifier.trainable().values()]
    assert critic_loss(classifier, zeros, zeros, batches, 0.5) == 0


@pytest.mark.parametrize("name", ["head", "0.weight"])
def test_metaregs_meta_gradient_matches_finite_differences(network, name):
    classifier, batches = network
    penalty = Penalty(
        {name: classifier.heads[0].weight if name == "head" else classifier.extractor[0].weight}
    )
    before = copy.deepcopy(classifier.state_dict())

    def loss():
        torch.manual_seed(1)
        return penalty_loss(classifier, penalty, *batches, 3, 0.1)

    assert_gradient_matches(loss, list(penalty.parameters()))
    torch.testing.assert_close(classifier.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_and_target_labels_cannot_affect_the_model(method):
    inputs, labels, domains = make_domains()
    shuffled = np.where(domains == "c", np.random.default_rng(0).permutation(labels), labels)
    options = {"method": method, "holdout": "c", "steps": 40, "regularizer": ["tanh", "l2sp"]}
    honest, scrambled = (
        taskwise.fit_domains((inputs, own, domains), **options) for own in (labels, shuffled)
    )
    assert honest.mean > 0.85 > 0.6 > scrambled.mean
    first, second = (own.runs["c"].as_model().predict_proba(inputs) for own in (honest, scrambled))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("method", "phase", "step"), [("agg", 0, 0), ("metareg", 0, 8), ("metareg", 1, 0)])
def test_a_divergence_that_leaves_the_classifier_untrained_is_an_error(
    method, phase, step, diverge, tmp_path
):
    diverge(phase, step)
    for resume in (False, True):
        with pytest.raises(TaskwiseError, match="The initial weights were kept"):
            taskwise.fit_domains(
                make_domains(), method=method, holdout="c", steps=40, out=tmp_path, resume=resume
            )
    assert taskwise.load(tmp_path).as_model().classes_.tolist() == [0, 1, 2]


def test_a_divergence_after_a_check_keeps_trained_weights_and_warns(diverge):
    diverge(0, 35)
    with pytest.warns(TaskwiseWarning, match="best weights before it"):
        assert taskwise.fit_domains(make_domains(), method="agg", holdout="c", steps=40).mean > 0.85


@pytest.mark.parametrize("options", [{"critic": "covariance"}, {"frozen_from": 0.3}, {"critic_only": 1.0}])
def test_the_critics_options_change_the_run(options):
    def history(own):
        settings = {f"method.{key}": value for key, value in own.items()}
        return (
            taskwise.fit_domains(make_domains(), method="feature-critic", holdout="c", steps=20, set=settings)
            .runs["c"]
            .history
        )

    assert not history(options).equals(history({}))


def test_every_domain_in_turn_gives_runs_that_predict_and_adapt(sites, cli, tmp_path):
    flags = ["--encoder", "conv4", "--steps", 30, "--set", "encoder.width=8", "--json"]
    result = json.loads(
        cli("domains", sites, "--method", "agg", "--holdout", "all", "--out", tmp_path / "out", *flags).out
    )
    assert list(result["domains"]) == ["east", "north", "west"]
    assert result["mean"] > 0.9 > result["baselines"]["majority class"]["mean"]
    assert len(result["runs"]["east"]["discrepancy"]) == 3
    assert cli("predict", tmp_path / "out" / "east", sites / "east" / "kind01").out.count(",kind01,") >= 7
    assert cli("adapt", tmp_path / "out" / "east", sites / "east", "--out", tmp_path / "model").code == 0
    assert (
        json.loads(cli("evaluate", tmp_path / "out" / "east", "--json").out)["mean"]
        == result["domains"]["east"]["mean"]
    )


def test_a_cached_prefix_gives_the_same_result(sites):
    def trained(**settings):
        own = (
            SMALL["set"]
            | {"encoder.tune": "block3", "training.optimizer": "sgd", "protocol.views": ["flip"]}
            | settings
        )
        return taskwise.fit_domains(sites, method="reptile", holdout="west", **SMALL | {"set": own}).runs[
            "west"
        ]

    torch.testing.assert_close(
        trained().metalearner.state_dict(), trained(**{"protocol.cache": False}).metalearner.state_dict()
    )


def test_bad_domains_are_named(sites, tmp_path):
    with pytest.raises(TaskwiseError, match="Did you mean 'east'"):
        taskwise.fit_domains(sites, method="agg", holdout="eats")
    with pytest.raises(TaskwiseError, match="one domain only"):
        taskwise.fit_domains(sites / "east", method="agg", holdout="all")
    with pytest.raises(TaskwiseError, match="one is left"):
        taskwise.fit_domains(sites, method="metareg", holdout="east,west", **SMALL)
    shutil.rmtree(shutil.copytree(sites, tmp_path / "sites") / "north" / "kind02")
    with pytest.warns(TaskwiseWarning, match="north has no examples of kind02"):
        taskwise.fit_domains(tmp_path / "sites", method="agg", holdout="west", **SMALL)


@pytest.mark.parametrize("first", [0, 1])
def test_pacs_lists_with_labels_from_0_or_1_and_a_missing_image(sites, tmp_path, first):
    shutil.copytree(sites, tmp_path / "kfold")
    for domain in ("east", "west"):
        for part, images in {"train": range(6), "crossval": (6, 7), "test": range(8)}.items():
            lines = [
                f"{domain}/kind0{kind}/{image}.png {kind + first}\n" for kind in range(3) for image in images
            ]
            (tmp_path / f"{domain}_{part}_kfold.txt").write_text("".join(lines))
    (tmp_path / "kfold" / "east" / "kind00" / "0.png").unlink()
    with pytest.warns(TaskwiseWarning, match="listed but missing.*0.png"):
        domains = read_domains(tmp_path, DataConfig())
    assert [len(domains.rows("east", part)) for part in ("train", "val", "test")] == [17, 6, 23]
    assert (
        domains.data.labels[domains.rows("west", "val")].tolist()
        == ["kind00"] * 2 + ["kind01"] * 2 + ["kind02"] * 2
    )


@pytest.fixture
def decathlon(sites, tmp_path):
    root = tmp_path / "decathlon-1.0"
    shutil.copytree(sites, root / "data")
    (root / "annotations").mkdir()
    for number, (domain, source) in enumerate({"svhn": "east", "gtsrb": "north", "dtd": "west"}.items(), 1):
        for part, images in {"train": range(5), "val": range(5, 8)}.items():
            pairs = list(enumerate((kind, image) for kind in range(3) for image in images))
            content = {
                "images": [
                    {"id": n, "file_name": f"data/{source}/kind0{kind}/{image}.png"}
                    for n, (kind, image) in pairs
                ],
                "annotations": [
                    {"image_id": n, "category_id": 10_000_000 * number + kind + 1} for n, (kind, _) in pairs
                ],
            }
            (root / "annotations" / f"{domain}_{part}.json").write_text(json.dumps(content))
    return tmp_path


@pytest.mark.parametrize(("method", "classifier"), [("metareg", "svm"), ("crossgrad", "knn")])
def test_the_heterogeneous_protocol_on_a_decathlon_tree(decathlon, method, classifier):
    settings = SMALL["set"] | {"protocol.classifier": classifier, "protocol.shots": [3], "protocol.draws": 2}
    result = taskwise.fit_domains(
        decathlon, method=method, holdout="dtd", **SMALL | {"set": settings}
    ).targets["dtd"]
    assert (result["episodes"], list(result["by_unit"])) == (9, ["dtd-0", "dtd-1", "dtd-2"])
    assert result["few_shot"]["3"]["mean"] > 0.6


@pytest.mark.parametrize("name", ["pacs", "decathlon"])
def test_the_domain_studies(name, sites, decathlon, tmp_path):
    own = {"study.methods": ["agg", "feature-critic+tanh"], "study.targets": ["dtd"], "protocol.shots": [1]}
    data = sites if name == "pacs" else decathlon
    found = taskwise.study(
        name, out=tmp_path / "out", budget="smoke", data=data, encoder="conv4", set=SMALL["set"] | own
    )
    assert len(found.results) == (6 if name == "pacs" else 4)
    assert "feature-critic+tanh against agg" in str(found)


def test_one_seed_gives_no_interval_and_no_verdict(sites, tmp_path):
    settings = SMALL["set"] | {"study.methods": ["agg", "agg+tanh"], "protocol.shots": [1]}
    found = taskwise.study(
        "pacs", out=tmp_path / "out", budget="smoke", data=sites, encoder="conv4", seeds=1, set=settings
    )
    assert "one seed cannot tell" in str(found) and "± nan" not in str(found)
