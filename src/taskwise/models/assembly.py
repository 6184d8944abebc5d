"""From a configuration to a MetaLearner."""

import torch
from torch import nn

from taskwise.compute.devices import device_of
from taskwise.compute.randomness import seeded
from taskwise.config import Config, build_part, resolve_class
from taskwise.encoders import Embedding
from taskwise.encoders.catalogue import build_network
from taskwise.encoders.descriptors import keep_feature_map
from taskwise.encoders.neck import Neck
from taskwise.encoders.own_module import adopt, needs_contiguous_images
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError, unknown
from taskwise.learners import LEARNERS, PAIRED_LEARNERS, Maml, Problem
from taskwise.models.metalearner import MetaLearner
from taskwise.networks.small_maps import quicken_wide_convolutions
from taskwise.networks.trial import outputs_of, trial_inputs
from taskwise.policies import POLICIES
from taskwise.regularizers import with_norm, with_tanh

REGULARIZERS = ("tanh", "norm", "diverse", "l2sp")

OWN_MODULE = "module"
"""The encoder's name in a run that was given an `nn.Module`."""


def assemble(
    config: Config,
    shape: tuple[int, ...],
    outputs: int | None,
    network: nn.Module | None = None,
    load: bool = True,
) -> MetaLearner:
    """Build the parts, with initial weights that depend on the seed alone.

    Args:
        config: The parts and their options.
        shape: The shape of one input.
        outputs: As in `Problem`.
        network: The caller's own encoder, which is copied.
        load: Whether this is to be trained. A pretrained encoder then fetches its weights, and a network that
            the learner cannot train is refused. Otherwise stored weights will follow.
    """
    for name in config.regularizers:
        if name not in REGULARIZERS:
            raise unknown("regularizer", name, REGULARIZERS)
    inputs = trial_inputs(shape, config.data.integers).float()
    with seeded(config.seed, "weights"):
        encoder: nn.Module = build_encoder(config, shape, network, load)
        problem = Problem(feature_width(encoder, shape), outputs, config.encoder.grid**2)
        kind = resolve_class("learner", config.learner.name, LEARNERS | PAIRED_LEARNERS)
        if not kind.shares_encoder:  # the network is the learner's, and inputs pass through to it
            learner = build_part("learner", kind, config.learner.options, problem, _plain(encoder))
            encoder = nn.Identity()
        else:
            learner = build_part("learner", kind, config.learner.options, problem)
        if isinstance(learner, Maml):
            learner.measure(inputs)
            if load:
                learner.require_derivatives(inputs)
        declared = learner.hyperparameters
        if "norm" in config.regularizers:
            declared = build_part("regularizers.norm", with_norm, config.regularizers["norm"], declared)
        policy_kind = resolve_class("policy", config.policy.name, POLICIES)
        policy = build_part("policy", policy_kind, config.policy.options, declared, problem)
    return MetaLearner(encoder, learner, problem, policy)


def build_encoder(
    config: Config, shape: tuple[int, ...], network: nn.Module | None = None, load: bool = True
) -> Embedding:
    """Build the configured encoder, on the CPU. The arguments are those of `assemble`."""
    if network is None and config.encoder.name == OWN_MODULE:
        raise TaskwiseError(
            "This was fitted with your own nn.Module as its encoder. Pass a module of the same architecture: "
            "taskwise.load(path, encoder=module)."
        )
    is_users = network is not None or config.encoder.name in imported_parts(config)
    network = build_network(config.encoder, shape, load) if network is None else network
    contiguous = False
    if is_users:
        inputs = trial_inputs(shape, config.data.integers, count=4)
        learner = resolve_class("learner", config.learner.name, LEARNERS | PAIRED_LEARNERS)
        network = adopt(network, inputs, normalised_per_task=not learner.shares_encoder, stored=not load)
        contiguous = len(shape) == 3 and needs_contiguous_images(network, inputs)
    if config.encoder.grid > 1:
        keep_feature_map(network, config.encoder.grid)
    on_neck = config.encoder.neck and config.encoder.tune == "none"  # the neck is then all that is learned
    if "tanh" in config.regularizers and not on_neck:
        network = build_part("regularizers.tanh", with_tanh, config.regularizers["tanh"], network)
    encoder = Embedding(
        network,
        config.encoder.tune,
        config.encoder.unit_length,
        config.encoder.mirror,
        config.encoder.turns,
        integers=is_users and config.data.integers,
        contiguous=contiguous,
    )
    if config.encoder.neck:
        descriptors = config.encoder.grid**2
        neck = Neck(feature_width(encoder, shape) // descriptors, descriptors)
        encoder.neck = nn.Sequential(neck, *[nn.Tanh()] * (on_neck and "tanh" in config.regularizers))
    if len(shape) == 3 and not contiguous:
        encoder.to(memory_format=torch.channels_last)
    if len(shape) == 3 and not is_users:
        quicken_wide_convolutions(network)
    return encoder


def feature_width(encoder: nn.Module, shape: tuple[int, ...]) -> int:
    """Measure how many features the encoder makes of an input of this shape, on whichever device it is."""
    inputs = trial_inputs(shape, isinstance(encoder, Embedding) and encoder.integers).float()
    was_training = encoder.training
    try:
        return outputs_of(encoder.eval(), inputs.to(device_of(encoder))).shape[1]
    finally:
        encoder.train(was_training)


def imported_parts(config: Config) -> list[str]:
    """List the `package.module:Class` names that building this configuration would import."""
    names = [config.encoder.name, config.learner.name, config.policy.name]
    names += [name for member in config.blend.values() for name in imported_parts(member.config)]
    return [name for name in names if ":" in name and not is_pretrained(name)]


def _plain(encoder: nn.Module) -> nn.Module:
    """Unwrap the network where its `Embedding` adds nothing, so that a perceptron is recognised as one."""
    if not isinstance(encoder, Embedding) or encoder.unit_length or encoder.neck is not None:
        return encoder
    adds_nothing = hasattr(encoder.network, "activations") and not (encoder.integers or encoder.contiguous)
    return encoder.network if adds_nothing else encoder
