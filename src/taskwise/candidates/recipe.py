"""Candidates that are an encoder, a policy and a learner, meta-trained on episodes."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
from torch import nn

from taskwise.candidates.base import Candidate, Decisions
from taskwise.compute.console import note
from taskwise.config import Config, EncoderConfig, Settings
from taskwise.data.preprocessing import Preprocessing
from taskwise.encoders.catalogue import ENCODERS
from taskwise.learners import LEARNERS
from taskwise.likelihoods import apparent_kind
from taskwise.likelihoods.amount import NOUNS
from taskwise.likelihoods.share import usual_bounds
from taskwise.models.assembly import assemble
from taskwise.models.metalearner import MetaLearner
from taskwise.models.method import Method
from taskwise.training import Outcome
from taskwise.training.meta_training import Pools, Slot, meta_train
from taskwise.training.scaled import task_scale, train_with_scale

_MIXED_MODEL: Settings = {"learner.intercept": True, "learner.prior": True, "learner.gate": 0.1}
_PROCESS: Settings = {
    "training.steps": 250,
    "training.batch": 16,
    "training.rate": 0.04,
    "training.head_rate": 3.0,
    "training.weight_decay": 0.3,
    "training.clip": 0.02,  # every gradient is scaled to this, so that steps do not shrink as the loss does
}


class Recipe(Candidate):
    """A `MetaLearner` whose parts are named in settings.

    Attributes:
        recipe: What a subclass changes in `task_settings`.
    """

    recipe: Settings = {}

    @classmethod
    def settings(cls, decisions: Decisions) -> Settings:
        return task_settings(decisions, cls.recipe | decisions.given, "identity") | cls.recipe

    @classmethod
    def takes(cls, key: str, settings: Settings) -> bool:
        part, _, option = key.partition(".")
        if part not in ("encoder", "learner") or (part == "encoder" and option in EncoderConfig.model_fields):
            return True
        make = ENCODERS[settings["encoder.name"]] if part == "encoder" else LEARNERS[settings["learner.name"]]
        return option in inspect.signature(make).parameters

    @classmethod
    def build(
        cls, config: Config, preprocessing: Preprocessing, network: nn.Module | None, load: bool
    ) -> MetaLearner:
        meta = assemble(config, preprocessing.inputs.shape, preprocessing.targets.outputs, network, load)
        meta.scale = None if load else task_scale(meta, config)  # training does without it
        return meta

    @classmethod
    def learn(cls, method: Method, config: Config, pools: Pools, slot: Slot) -> Outcome:
        assert isinstance(method, MetaLearner)
        return train_with_scale(method, config, pools, partial(meta_train, method, config, slot=slot))


def task_settings(decisions: Decisions, named: Settings, usual_encoder: str) -> Settings:
    """Return the defaults for named tasks. With no learner named, they make a linear mixed model.

    Args:
        decisions: What has been settled.
        named: The settings that the user or a candidate has fixed.
        usual_encoder: The encoder to use if those name none.
    """
    numbers = decisions.is_numeric
    learner = named.get("learner.name", "ridge" if numbers else "logistic")
    encoder = named.get("encoder.name", usual_encoder)
    linear = encoder in ("identity", "trees") and named.get("policy.name", "constant") == "constant"
    settings: Settings = {
        "data.problem": "regression" if numbers else "classification",
        "encoder.name": encoder,
        "learner.name": learner,
        "episodes.shots": 10,
        "episodes.queries": 32,
        "training.steps": 150 if linear else 500,
        "training.batch": 32,
        "training.optimizer": "adamw",
        "training.rate": 0.1 if linear else 0.01,
        "training.schedule": "linear",
    }
    if named.get("strategy", "sq") == "sq":
        settings["episodes.fewest_shots"] = 0
    if encoder == "pooled" and not numbers:
        classes = len(pd.unique(decisions.data.labels))
        settings["encoder.outputs"] = classes if classes > 2 else 1
    if learner in ("ridge", "logistic"):
        settings |= _MIXED_MODEL
    if learner == "gp" and numbers:
        settings |= _process_settings(decisions, named)
    if learner == "gp" and encoder == "pooled" and not decisions.scenario.extrapolates:
        settings |= {"learner.baseline": True, "encoder.curves": True}
    if learner == "gp" and usual_encoder == "conv4":  # a rate that suits a small perceptron would wreck it
        settings |= {"training.rate": 0.01, "training.head_rate": 12.0}
    return settings | ({"learner.tolerance": 1e-3} if learner == "logistic" else {})


def _process_settings(decisions: Decisions, named: Settings) -> Settings:
    kind = named.get("data.target_kind") or noticed_kind(decisions)
    settings = _PROCESS | {"data.target_kind": kind, "learner.skewed": kind in NOUNS}
    if not decisions.scenario.extrapolates:  # a new task is then known from its first row on
        settings["episodes.opening"] = 0.25
    if named.get("strategy", "sq") != "sq" or named.get("policy.name", "constant") != "constant":
        return settings
    rows = int(np.quantile([len(members) for members in decisions.data.units.values()], 0.9))
    shots = int(np.clip(rows - 1, 1, 13))  # episodes are no longer than the tasks, as padding costs time
    queries = int(np.clip(rows - shots, 1, 11))
    nested = {"training.nested": True, "episodes.shots": shots, "episodes.queries": queries}
    return settings | nested | {"episodes.fewest_shots": None}


def noticed_kind(decisions: Decisions) -> str:
    """Return the `data.target_kind` that a numeric target looks like, and say so if it is special."""
    if decisions.given.get("data.bounds"):
        return "share"
    kind = apparent_kind(values := decisions.data.labels.astype(float))
    meanings = {
        "whole": "a whole number, so its quantiles are whole",
        "positive": "a positive amount, so its intervals are skewed and no prediction is negative",
        "count": "a count, so its quantiles are whole and no prediction is negative",
        "share": f"a share from 0 to {usual_bounds(values)[1]:g}, so no prediction lies outside that",
    }
    if kind in meanings:
        remedy = "If it can be any number, pass --set data.target_kind=number."
        note(f"The target looks like {meanings[kind]}. {remedy}")
    return kind
