"""Choosing how to fit one task of new classes: its head, and whether names and unlabelled examples help."""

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
from taskwise.learners.hyperparameters import Psi
from taskwise.models.assembly import assemble
from taskwise.models.metalearner import MetaLearner
from taskwise.models.trained import Trained
from taskwise.uncertainty.calibration import Errors, Scale
from taskwise.uncertainty.novelty import held_out_strangeness

_FOLDS = (5, 20)  # the fewest and the most rounds, where the classes have that many examples
_REFITTED = 2000  # examples that all rounds together may refit on, beyond the fewest rounds
_FEWEST_UNLABELLED = 3  # for each class
_NAMES_DOUBT = 1.0  # standard errors by which leaving out the names must win
_UNLABELLED_DOUBT = 0.5  # the same for leaving out the unlabelled examples


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to fit the task.

    Attributes:
        trained: The metalearner, with this variant's head.
        support: The labelled examples.
        names: The classes' names as further examples, if they are used.
        neighbourhood: The examples, the names and the unlabelled examples, if those are used.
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
        """The (1, K, d) class centres that "none of these" measures from."""
        return self.examples.class_centres().to(self.trained.method.device)

    def fit(self, left_out: Tensor | None = None) -> Predictor:
        """Fit the task, without the labelled examples at the positions `left_out`."""
        examples, meta = self.examples, self.trained.method
        assert isinstance(meta, MetaLearner)
        extra: Psi = {}
        if left_out is not None:
            examples = replace(examples, mask=examples.mask.index_fill(1, left_out, False))
        if self.neighbourhood is not None:
            evidence = self.neighbourhood.evidence((examples.dense_targets() * examples.mask[..., None])[0])
            examples = replace(examples, inputs=examples.inputs + evidence.shifts[examples.targets])
            extra["offsets"] = evidence.offsets[None].to(meta.device)
        return meta.fit(examples.to(meta.device), extra)

    @cached_property
    def errors(self) -> Errors:
        """The predictions of examples that were left out, one of each class at a time.

        Leaving out a single example would weaken its own class alone, and take a fit for each. Classes with
        more examples than there are rounds lose several at a time. A class keeps an example or its name.
        """
        features, codes, examples = self.support.features, self.support.codes, self.examples
        ways, device = examples.outputs, self.trained.method.device
        sizes = codes.bincount(minlength=ways)
        if not self.can_compare:  # a name may then stand in for a class's only example
            sizes = examples.targets[0].bincount()
        asked = sizes[codes] > 1
        places = one_hot(codes, ways).cumsum(0).gather(1, codes[:, None])[:, 0]
        rounds = places % min(max(_FOLDS[0], _REFITTED // len(codes)), _FOLDS[1])
        logits = features.new_zeros(len(codes), ways)
        for number in rounds[asked].unique():
            rows = (asked & (rounds == number)).nonzero()[:, 0]
            logits[rows] = self.fit(rows)(features[rows][None].to(device))[0].cpu()
        distances = held_out_strangeness(examples)[0, : len(codes)]
        return Errors.of(Prediction(logits), codes, distances)[asked]

    @cached_property
    def losses(self) -> Tensor:
        """Each left-out example's cross-entropy, at the temperature that suits this variant."""
        errors = self.errors
        temperature = Scale.of(1, errors.outputs.shape[1], errors).temperature
        return cross_entropy(temperature * errors.outputs, errors.targets, reduction="none")

    @property
    def can_compare(self) -> bool:
        """Whether half of the classes or more have a second labelled example."""
        return float((self.support.codes.bincount() > 1).float().mean()) >= 0.5

    def beats(self, other: "Variant", doubt: float) -> bool:
        """Whether its loss is known to be lower than the other's by more than `doubt` standard errors."""
        if not self.can_compare:
            return False
        gains = other.losses - self.losses
        return bool(gains.mean() > doubt * gains.std() / len(gains) ** 0.5)


@dataclass(frozen=True)
class Choice:
    """The variant that a task is fitted with.

    Attributes:
        variant: That variant.
        remarks: What was chosen and why, in sentences.
    """

    variant: Variant
    remarks: list[str]

    def noting(self, remark: str) -> "Choice":
        """The same choice with one more remark."""
        return replace(self, remarks=[*self.remarks, remark])


def has_choices(trained: Trained, support: Support) -> bool:
    """Whether there is more than one way to fit this support."""
    settings, meta = trained.config.adapting, trained.method
    is_open = settings.heads or settings.names or support.unlabelled is not None
    return (
        is_open and not support.likelihood.is_shared and isinstance(meta, MetaLearner) and meta.shares_encoder
    )


def choose(trained: Trained, support: Support) -> Choice:
    """Decide on the names, then the head, then the unlabelled examples, each by the left-out examples' loss.

    With one example a class nothing can be compared, so the first head is used, with all that is at hand.
    """
    settings = trained.config.adapting
    heads = [_with_head(trained, head) for head in HEADS] if settings.heads else [trained]
    usual = Choice(Variant(heads[0], support), [])
    if settings.names:
        usual = _with_names(usual)
    rivals = [replace(usual.variant, trained=head) for head in heads[1:] if usual.variant.can_compare]
    best = (
        min([usual.variant, *rivals], key=lambda variant: variant.losses.mean()) if rivals else usual.variant
    )
    choice = replace(usual, variant=best)
    if support.unlabelled is not None:
        choice = _with_unlabelled(choice, usual.variant, new_rows(support.unlabelled, support.features))
    if not settings.heads:
        return choice
    why = "chosen on left-out examples" if rivals else "the usual one where few examples can be left out"
    return Choice(
        choice.variant, [f"The head is {choice.variant.trained.config.learner.name}, {why}.", *choice.remarks]
    )


def _with_head(trained: Trained, head: Part) -> Trained:
    """The same encoder under another learner, with that learner's starting hyperparameters."""
    config = trained.config.model_copy(update={"learner": head})
    on_features = config.model_copy(update={"encoder": EncoderConfig(name="identity")})
    meta = assemble(on_features, (trained.method.problem.features,), None).to(trained.method.device)
    return replace(trained, config=config, method=meta.with_encoder(trained.method.encoder).eval())


def _with_names(choice: Choice) -> Choice:
    plain = choice.variant
    names = ClassNames.of(plain.trained, plain.support)
    if names is None:
        return choice
    named = replace(plain, names=names)
    if not names.fit_examples(plain.support) or plain.beats(named, _NAMES_DOUBT):
        return choice.noting("The classes' names are not used, as they do not help to predict the examples.")
    return replace(choice, variant=named).noting(
        f"The names of {len(names.codes):,} classes count as examples."
    )


def _with_unlabelled(choice: Choice, usual: Variant, unlabelled: Tensor) -> Choice:
    if len(unlabelled) < _FEWEST_UNLABELLED * usual.examples.outputs:
        return choice.noting(
            f"The unlabelled examples are not used, as it takes {_FEWEST_UNLABELLED} new ones for each class."
        )
    helped = replace(usual, neighbourhood=Neighbourhood.of(usual.examples.inputs[0], unlabelled))
    if choice.variant.beats(helped, _UNLABELLED_DOUBT):
        return choice.noting(
            "The unlabelled examples are not used: left-out ones are predicted better without."
        )
    return replace(choice, variant=helped).noting(
        f"{len(unlabelled):,} unlabelled examples place the classes."
    )
