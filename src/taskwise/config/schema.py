"""Every setting of a run. `--set section.key=value` reaches each of them."""

import zoneinfo
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
Ways = Annotated[int, Field(ge=2)]
Goal = Literal["maximise", "minimise"]
TargetKind = Literal["number", "whole", "positive", "count", "share"]
Augmentation = Literal["crop", "flip", "jitter", "erase", "affine", "bend", "rotations", "mirrors"]

_PARTS = ("encoder", "learner", "policy")


def _known_zone(name: str) -> str:
    if name != "UTC" and name not in zoneinfo.available_timezones():
        raise ValueError(f"{name!r} is not a time zone. Give a name such as America/New_York or UTC")
    return name


class Section(BaseModel):
    """A group of settings, which refuses keys that it does not have."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Part(BaseModel):
    """A named part. Its other keys are its constructor's options, and are checked against that."""

    model_config = ConfigDict(extra="allow", frozen=True)

    name: str

    @property
    def options(self) -> dict[str, Any]:
        """The keys that go to the part's constructor."""
        return dict(self.model_extra or {})


class EncoderConfig(Part):
    """The encoder, and how much of it is trained.

    Attributes:
        tune: What training changes: `all`, `none`, or the named stage and those after it.
        unit_length: Scale the features to length 1.
        mirror: Outside training, average an image's features with its mirror image's.
        turns: Outside training, join the features of an image's four quarter turns. Pretraining then takes
            each turn of a class as a class of its own.
        neck: Add a trained linear layer, which starts as the identity.
        grid: Above 1, keep an image network's last feature map, averaged to so many positions on each side.
    """

    tune: str = "all"
    unit_length: bool = False
    mirror: bool = False
    turns: bool = False
    neck: bool = False
    grid: Annotated[int, Field(ge=1, le=8)] = 1


class DataConfig(Section):
    """How the data is read and split.

    Attributes:
        task: The column that names each row's task, or several that do so together.
        weight: The column that says how much each row counts, such as its exposure or its survey weight.
        order: The column that says which rows are earlier.
        forecast: Whether `order` is a calendar that all tasks share, and predictions lie after its end.
        horizon: How far ahead a forecast is tested, in the units of `order`. Dates count in days.
        seasons: The lengths of a forecast's seasons in periods: none, one, or a short and a long one.
        goal: The table holds past trials, and each new task's best row is to be found.
        measured: The target is measured in trials, so the inputs are read as a search's settings are.
        target_kind: A `count` or a `positive` amount cannot be negative, and a `share` lies within `bounds`.
            A `count` and a `whole` number have whole quantiles.
        bounds: The least and the greatest possible target, which make it a share. By default 0 and 1, or 100.
        decimal: A table's decimal mark, for cells such as 1,250 that could be read either way.
        day_first: Whether dates such as 01/02/2024 give the day first.
        date_format: How dates are written, as in `%y-%m-%d`. An order column of numbers may also be `serial`
            (a spreadsheet's dates), `unix`, `unix_ms`, or `number` if it holds no dates.
        zone: The time zone of the local clock, which seasons follow and times without a zone are in.
        irregular: Take the order column's dates as they stand, without looking for a period such as a month.
        categorical: Columns to read as categories although they look like numbers.
        text: The columns that hold sentences.
        text_encoder: The sentence model that reads them, as `hf:NAME`.
        text_length: The most tokens of a text to read. By default the model's own limit, as is `text_prompt`.
        text_width: How many features a text column has in a table of tasks.
        pad: What to fill sequences of uneven length with, at their end.
        integers: Give your own encoder its inputs as integers. `fit` sets it for token ids.
        keep_wild: Take numbers such as -999 as they stand, however far they lie from the others.
        keep_copies: Count equal examples as separate observations, as a paper's protocol may ask.
        centre_crop: The share of each side of an image to keep.
        framing: Whether an image is made square by `stretch`ing it, by `crop`ping its longer side, or by
            stretching the part that holds a drawing's `strokes`.
        interpolation: The filter that resizes images. By default a pretrained encoder's own.
        trim: Centre each drawing by the box around its strokes, and scale it to fill the image.
        mean: Per channel on the 0-1 scale, as is `std`. By default the encoder's, or the training images'.
        max_per_class: Use only the first so many images of each class.
        held_out: The shares of tasks, groups or classes held out for validation and for test.
        train_on_validation: Train on the validation part too, as is worth it once the settings are chosen.
        folds: Cross-validate over tasks in this many folds. 0 holds out one split instead.
    """

    task: str | list[str] | None = None
    target: str | None = None
    weight: str | None = None
    drop: list[str] = []
    order: str | None = None
    forecast: bool | None = None
    horizon: PositiveFloat | None = None
    seasons: (
        Annotated[list[Annotated[int, Field(ge=2, le=3000)]], Field(max_length=2), AfterValidator(sorted)]
        | None
    ) = None
    problem: Literal["regression", "classification"] | None = None
    goal: Goal | None = None
    measured: bool = False
    target_kind: TargetKind = "number"
    bounds: tuple[FiniteFloat, FiniteFloat] | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    date_format: Annotated[str, Field(pattern="%|^(serial|unix|unix_ms|number)$")] | None = None
    zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    irregular: bool = False
    categorical: list[str] = []
    text: list[str] = []
    text_encoder: str | None = None
    text_length: Annotated[int, Field(ge=8)] | None = None
    text_prompt: str | None = None
    text_width: PositiveInt = 32
    integers: bool = False
    pad: Annotated[float, Field(allow_inf_nan=False)] | None = None
    keep_wild: bool = False
    keep_copies: bool = False
    image_size: Annotated[int, Field(ge=8, le=2048)] | None = None
    channels: Literal[1, 3] | None = None
    centre_crop: Annotated[float, Field(gt=0, le=1)] = 1.0
    framing: Literal["stretch", "crop", "strokes"] = "stretch"
    interpolation: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"] = "bicubic"
    trim: bool = False
    mean: list[float] | None = None
    std: list[PositiveFloat] | None = None
    max_per_class: PositiveInt | None = None
    held_out: tuple[Share, Share] = (0.15, 0.15)
    train_on_validation: bool = False
    folds: Literal[0] | Annotated[int, Field(ge=3)] = 0

    @property
    def holds_trials(self) -> bool:
        """Whether the inputs are the settings of trials."""
        return self.goal is not None or self.measured

    @property
    def task_columns(self) -> list[str]:
        """`task` as a list."""
        return [self.task] if isinstance(self.task, str) else self.task or []


class EpisodeConfig(Section):
    """The shape of an episode. `fewest_ways` and `fewest_shots` let each draw its own, up to the most.

    Attributes:
        opening: With `data.order`, the share of episodes whose support begins at its task's first row.
    """

    ways: Ways = 5
    shots: NonNegativeInt = 5
    queries: NonNegativeInt = 15
    fewest_ways: Ways | None = None
    fewest_shots: NonNegativeInt | None = None
    opening: Share = 0.0
    within_group: bool = False
    label_noise: Share = 0.0

    @model_validator(mode="after")
    def _ranges_are_ordered(self) -> Self:
        if (self.fewest_ways or 0) > self.ways or (self.fewest_shots or 0) > self.shots:
            raise ValueError("fewest_ways and fewest_shots cannot be more than ways and shots")
        return self


class ValidationConfig(EpisodeConfig):
    """The episodes that select and calibrate a model.

    Attributes:
        episodes: How many episodes one check scores.
        checks: How many checks a run makes, evenly spaced.
        select: Keep the weights of the `best` check, or of the `last`.
        calibration_episodes: How many episodes calibrate each number of shots; 0 for no calibration.
        combine: Blend the candidates in the shares that held-out tasks call for. Otherwise the best is kept.
    """

    episodes: PositiveInt = 500
    checks: PositiveInt = 10
    select: Literal["best", "last"] = "best"
    calibration_episodes: NonNegativeInt = 300
    combine: bool = False


class TrainingConfig(Section):
    """The outer optimisation.

    Attributes:
        tasks: Freeze this many episodes and replay them in order: the papers' n or T.
        batch: Episodes in a step. `accumulate` splits them into that many passes, to save memory.
        optimizer: `sgd` has Nesterov momentum 0.9, `momentum` the usual kind, and `plain` none. `muon`
            uses Adam at `rate / 6` for all but matrices.
        head_rate: A factor on the rate of all that is not the encoder.
        schedule: `linear` and `cosine` warm up over 5% of the steps and then decay to 0.
        milestones: Pairs of (share of the steps, factor on the rate from there on).
        clip: The largest gradient norm.
        pretrain: The share of steps, at the start, that classify among all training classes at once.
        pretrain_batch: Images in such a step.
        joint: Encode support and queries as one batch. The MetaOptNet recipes encode them apart.
        nested: Score each episode with its first 0, 1, 2, 3, 5, 8... support examples, and not only with all.
        mixed_precision: Train and score with the encoder in bfloat16, where the hardware has it natively.
        checkpoint_seconds: The time between checkpoints.
    """

    steps: NonNegativeInt = 1000
    tasks: PositiveInt | None = None
    batch: PositiveInt = 1
    accumulate: PositiveInt = 1
    optimizer: Literal["adam", "amsgrad", "adamw", "sgd", "momentum", "plain", "muon"] = "adam"
    rate: PositiveFloat = 1e-3
    head_rate: PositiveFloat = 1.0
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    milestones: list[tuple[Share, PositiveFloat]] = []
    clip: PositiveFloat | None = None
    smoothing: Share = 0.0
    augment: list[Augmentation] = []
    pretrain: Share = 0.0
    pretrain_batch: Annotated[int, Field(ge=2)] = 64
    joint: bool = True
    nested: bool = False
    mixed_precision: bool = False
    checkpoint_seconds: NonNegativeFloat = 60.0
    tensorboard: bool = False


class Member(Section):
    """One method of a blend, with its share of each prediction and the settings that it was trained with.

    Attributes:
        prior_weight: Its share for a task without support, if that is not its `weight`.
        small_weight: Likewise, for a task whose amounts are far smaller than those of the large tasks.
    """

    weight: Share
    prior_weight: Share | None = None
    small_weight: Share | None = None
    config: "Config"


class AdaptingConfig(Section):
    """What `adapt` does beside fitting the learner. The first two concern a task with classes of its own.

    Attributes:
        heads: Choose the learner by how well it predicts left-out examples. This is for a bare encoder.
        names: Count each class's name as an example, where the encoder can read it and it helps.
        rescale: Shift and scale the targets of a task that lies far outside the training tasks' range.
        logarithm: With `rescale`, give the gp learner the logarithm of an amount, in training too.
    """

    heads: bool = False
    names: bool = False
    rescale: bool = False
    logarithm: bool = False


class Config(Section):
    """Every setting of a run, as docs/settings.md lists them.

    Attributes:
        pretrained: A pretrained forecaster to try too, as `hf:NAME`.
        candidate: Which of the default candidates these settings are for, if any. `fit` sets it.
        blend: The members of a blend, by their candidates' names. `fit` sets it.
    """

    seed: NonNegativeInt = 0
    strategy: Literal["sq", "loo", "traditional"] = "sq"
    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig(name="mlp")
    learner: Part = Part(name="ridge")
    policy: Part = Part(name="constant")
    regularizers: dict[str, dict[str, Any]] = {}
    episodes: EpisodeConfig = EpisodeConfig()
    validation: ValidationConfig = ValidationConfig()
    training: TrainingConfig = TrainingConfig()
    pretrained: str | None = None
    candidate: str | None = None
    blend: dict[str, Member] = {}
    adapting: AdaptingConfig = AdaptingConfig()

    def with_steps(self, steps: int) -> Self:
        return self.model_copy(update={"training": self.training.model_copy(update={"steps": steps})})

    def summary(self, timed: bool = False) -> str:
        """The parts, and every setting that is not the schema's own default, a section to a line."""
        sections = self.model_dump(mode="json", exclude_defaults=True)
        sections |= {name: getattr(self, name).model_dump(exclude_defaults=True) for name in _PARTS}
        sections["training"] = sections.get("training", {}) | {
            "steps": "timed" if timed else self.training.steps
        }
        lines = [f"strategy      {self.strategy}, seed={self.seed}"]
        for name, values in sections.items():
            if isinstance(values, dict):
                shown = (
                    value if key == "name" else key if value == {} else f"{key}={value}"
                    for key, value in values.items()
                    if key not in ("architecture", "card")
                )
                lines.append(f"{name:<13} {', '.join(shown)}")
        return "\n".join(lines)

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        shots = self.episodes.shots
        if shots < 1 or self.validation.queries < 1:
            raise ValueError("training needs at least one shot, and validation one query")
        if self.strategy == "sq" and self.episodes.queries < 1:
            raise ValueError("--strategy sq is scored on queries, so --queries must be at least 1")
        if self.strategy == "loo" and shots < 2:
            raise ValueError(
                "--strategy loo predicts each support example from the others, and one shot leaves none. "
                "Use --shots 2 or more, or --strategy sq"
            )
        if self.strategy == "traditional" and self.learner.name == "prototype" and shots == 1:
            raise ValueError(
                "with one shot each example is its own prototype, so --strategy traditional has no error "
                "to learn from. Use --strategy sq"
            )
        if self.strategy == "loo" and "diverse" in self.regularizers:
            raise ValueError("diverse needs one head for each task, which --strategy loo lacks. Use sq")
        if self.training.accumulate > self.training.batch:
            raise ValueError("training.accumulate cannot split a step finer than its training.batch episodes")
        return self
