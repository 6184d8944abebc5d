"""Choosing how to fit one task of new classes, by cross-validation on its support.

There are three choices: the *head*, which is the learner on top of the encoder's features; whether the
classes' names count as examples; and whether unlabelled examples are used.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from taskwise.config import EncoderConfig, Part
from taskwise.defaults.classes import HEADS
from taskwise.episodes import Examples
from taskwise.inference.class_names import ClassNames
from taskwise.inference.support import Support
from taskwise.inference.unlabelled import Neighbourhood, new_rows
from taskwise.learners import Prediction, Predictor
from taskwise.models.assembly import assemble
from taskwise.models.metalearner import MetaLearner
from taskwise.models.trained import Trained
from taskwise.uncertainty.calibration import Errors, Scale
from taskwise.uncertainty.novelty import held_out_strangeness

_MIN_FOLDS, _MAX_FOLDS = 5, 20
_REFIT_BUDGET = 2000  # between those limits, a support of n examples gets this / n folds
_FEWEST_UNLABELLED = 3  # per class; with fewer, unlabelled examples are not used
_NAMES_MARGIN = 1.0  # names are used unless the fit without them is better by this many standard errors
_UNLABELLED_MARGIN = 0.5  # the same margin for unlabelled examples


@dataclass(frozen=True, eq=False)
class Variant:
    """One combination of the three choices.

    Attributes:
        trained: The trained model, with this variant's head as its learner.
        support: The labelled examples.
        names: The classes' names as further examples, if they are used.
        neighbourhood: The graph of labelled and unlabelled examples, if the unlabelled ones are used.
    """

    trained: Trained
    support: Support
    names: ClassNames | None = None
    neighbourhood: Neighbourhood | None = None

    @cached_property
    def examples(self) -> Examples:
        """The labelled examples and then any names, as one task on the CPU."""
        features, codes = self.support.features, self.support.codes
        if self.names is not None:
            features, codes = torch.cat([features, self.names.features]), torch.cat([codes, self.names.codes])
        return Examples.of(features[None], codes[None], ways=len(self.support.likelihood.classes or ()))

    @property
    def centres(self) -> Tensor:
        """The (1, K, d) class centres from which a query's strangeness is measured."""
        return self.examples.class_centres().to(self.trained.method.device)

    def fit(self, left_out: Tensor | None = None) -> Predictor:
        """Fit the task, without the labelled examples at the positions `left_out`.

        Only the whole fit favours the classes that are common among the unlabelled examples. The labelled
        ones need not come in those shares, so left-out ones could not judge that fairly.
        """
        examples, meta = self.examples, self.trained.method
        assert isinstance(meta, MetaLearner)
        if left_out is not None:
            examples = replace(examples, mask=examples.mask.index_fill(1, left_out, False))
        if self.neighbourhood is None:
            return meta.fit(examples.to(meta.device))
        evidence = self.neighbourhood.evidence((examples.dense_targets() * examples.mask[..., None])[0])
        shifted = replace(examples, inputs=examples.inputs + evidence.shifts[examples.targets])
        predictor = meta.fit(shifted.to(meta.device))
        if left_out is not None:
            return predictor
        return evidence.favouring_common(predictor, shifted.class_centres().to(meta.device))

    @cached_property
    def errors(self) -> Errors:
        """The cross-validated predictions of the labelled examples.

        Each fold leaves out one example of every class, or several if the class has more examples than there
        are folds. Leaving out single examples would take more fits, and would handicap only the true class. A
        class always keeps an example or its name.
        """
        features, codes, examples = self.support.features, self.support.codes, self.examples
        ways, device = examples.outputs, self.trained.method.device
        sizes = codes.bincount(minlength=ways)
        if not self.can_compare:  # a name may then stand in for a class's only example
            sizes = examples.targets[0].bincount()
        can_leave_out = sizes[codes] > 1
        rank_in_class = one_hot(codes, ways).cumsum(0).gather(1, codes[:, None])[:, 0]
        folds = rank_in_class % min(max(_MIN_FOLDS, _REFIT_BUDGET // len(codes)), _MAX_FOLDS)
        logits = features.new_zeros(len(codes), ways)
        for fold in folds[can_leave_out].unique():
            rows = (can_leave_out & (folds == fold)).nonzero()[:, 0]
            logits[rows] = self.fit(rows)(features[rows][None].to(device))[0].cpu()
        distances = held_out_strangeness(examples)[0, : len(codes)]
        return Errors.of(Prediction(logits), codes, distances)[can_leave_out]

    @cached_property
    def losses(self) -> Tensor:
        """Each left-out example's cross-entropy, after fitting a temperature to this variant."""
        errors = self.errors
        temperature = Scale.of(1, errors.outputs.shape[1], errors).temperature
        return cross_entropy(temperature * errors.outputs, errors.targets, reduction="none")

    @property
    def can_compare(self) -> bool:
        """Whether cross-validation can compare variants: at least half of the classes have two examples."""
        return float((self.support.codes.bincount() > 1).float().mean()) >= 0.5

    def beats(self, other: "Variant", margin: float) -> bool:
        """Return whether the mean loss is lower than the other's by more than `margin` standard errors."""
        if not self.can_compare:
            return False
        gains = other.losses - self.losses
        return bool(gains.mean() > margin * gains.std() / len(gains) ** 0.5)


@dataclass(frozen=True)
class Choice:
    """The `variant` that was chosen for a task, with `remarks` that tell the user what was chosen and why."""

    variant: Variant
    remarks: list[str]

    def noting(self, remark: str) -> "Choice":
        """Return this choice with one more remark."""
        return replace(self, remarks=[*self.remarks, remark])


def has_choices(trained: Trained, support: Support) -> bool:
    """Return whether there is more than one way to fit this support."""
    settings, meta = trained.config.adapting, trained.method
    has_options = settings.heads or settings.names or support.unlabelled is not None
    on_features = isinstance(meta, MetaLearner) and meta.shares_encoder
    return has_options and on_features and not support.likelihood.is_shared


def choose(trained: Trained, support: Support) -> Choice:
    """Decide on the names, then the head, then the unlabelled examples, each by cross-validated loss.

    With one example of each class nothing can be compared. The first head is then used, with any names that
    match the examples and any unlabelled examples.
    """
    settings = trained.config.adapting
    heads = [_with_head(trained, head) for head in HEADS] if settings.heads else [trained]
    usual = Choice(Variant(heads[0], support), [])
    if settings.names:
        usual = _with_names(usual)
    rivals = [replace(usual.variant, trained=head) for head in heads[1:] if usual.variant.can_compare]
    choice = usual
    if rivals:
        choice = replace(usual, variant=min([usual.variant, *rivals], key=lambda v: v.losses.mean()))
    if support.unlabelled is not None:
        choice = _with_unlabelled(choice, usual.variant, new_rows(support.unlabelled, support.features))
    if not settings.heads:
        return choice
    why = "chosen on left-out examples" if rivals else "the usual one where few examples can be left out"
    head = choice.variant.trained.config.learner.name
    return Choice(choice.variant, [f"The head is {head}, {why}.", *choice.remarks])


def _with_head(trained: Trained, head: Part) -> Trained:
    """Return the model with `head` as its learner, at that learner's initial hyperparameters."""
    config = trained.config.model_copy(update={"learner": head})
    on_features = config.model_copy(update={"encoder": EncoderConfig(name="identity")})
    meta = assemble(on_features, (trained.method.problem.features,), None).to(trained.method.device)
    return replace(trained, config=config, method=meta.with_encoder(trained.method.encoder).eval())


def _with_names(choice: Choice) -> Choice:
    """Add the classes' names as examples, unless they do not match the examples or clearly do harm."""
    plain = choice.variant
    names = ClassNames.of(plain.trained, plain.support)
    if names is None:
        return choice
    named = replace(plain, names=names)
    if not names.match_examples(plain.support) or plain.beats(named, _NAMES_MARGIN):
        return choice.noting("The classes' names are not used, as they do not help to predict the examples.")
    return Choice(named, [*choice.remarks, f"The names of {len(names.codes):,} classes count as examples."])


def _with_unlabelled(choice: Choice, usual: Variant, unlabelled: Tensor) -> Choice:
    """Give the chosen or the `usual` head the unlabelled examples, unless they are too few or do harm."""
    if len(unlabelled) < _FEWEST_UNLABELLED * usual.examples.outputs:
        return choice.noting(
            f"The unlabelled examples are not used, as it takes {_FEWEST_UNLABELLED} new ones for each class."
        )
    neighbourhood = Neighbourhood.of(usual.examples.inputs[0], unlabelled)
    assisted = replace(usual, neighbourhood=neighbourhood)
    if choice.variant is not usual:
        rival = replace(choice.variant, neighbourhood=neighbourhood)
        assisted = rival if rival.beats(assisted, 0) else assisted
    if choice.variant.beats(assisted, _UNLABELLED_MARGIN):
        return choice.noting(
            "The unlabelled examples are not used: left-out ones are predicted better without."
        )
    return Choice(assisted, [*choice.remarks, f"{len(unlabelled):,} unlabelled examples place the classes."])
