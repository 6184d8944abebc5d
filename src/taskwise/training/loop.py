"""The training loop, with its validation checks, model selection, checkpoints and resuming.

A *job* supplies the step and the validation. It may hold a *stack* of R independent runs, whose tensors lead
with the run. A *rank* is one process of a distributed training. A training is *timed* if it was given minutes
in place of steps: it then moves along its schedule by the clock.
"""

import json
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from taskwise.compute.console import note, progress
from taskwise.errors import TaskwiseError, warn
from taskwise.storage import read_tensors, write_tensors
from taskwise.storage.folders import prefixed, under
from taskwise.storage.migrations import upgrade_checkpoint
from taskwise.training.ranks import ALONE, Ranks
from taskwise.training.selection import PARTS, clearly_beats
from taskwise.training.timing import Allowance, Pace

_STEPS_AHEAD = 16  # how many steps may be queued on a GPU before their losses are read


class Job(ABC):
    """What the loop trains: one run, or a stack of R.

    Attributes:
        model: The module that is trained. Model selection keeps a copy of its best weights.
        parts: Everything else that a checkpoint must hold, such as the optimiser, by name. Each has
            `state_dict` and `load_state_dict`.
        runs: R for a stack, and None for a single run.
        lead: The position on the schedule minus the steps taken. It is 0 unless the training is timed.
    """

    model: nn.Module
    parts: dict[str, Any]
    runs: int | None = None
    ranks: Ranks = ALONE
    lead: float = 0.0

    def position(self, index: int) -> float:
        """Return where step `index` lies on the schedule of learning rates and phases."""
        return index + self.lead

    @abstractmethod
    def step(self, index: int) -> Tensor:
        """Take step `index`, and return this rank's share of each run's loss."""

    @abstractmethod
    def validate(self) -> Mapping[str, Any]:
        """Return named figures with a value for each run. Selection keeps the lowest `validation_error`.

        A single run may add `selection.PARTS`. An earlier check then has to beat the last one clearly.
        """


@dataclass(frozen=True)
class Plan:
    """How long to train, how often to validate and save, and which weights to keep.

    Attributes:
        steps: The length of the schedule.
        checks: How many validation checks are spread over it.
        select: Keep the weights of the `best` check, or of the `last`.
        checkpoint: The file to save to every `checkpoint_seconds`, and to resume from.
        label: The title of the progress bar.
        watch: A function that is called with the outcome so far after each check.
        allowance: For a timed training, the time in which to go through the schedule.
    """

    steps: int
    checks: int = 10
    select: str = "best"
    checkpoint: Path | None = None
    checkpoint_seconds: float = 60.0
    label: str = "Training"
    watch: Callable[["Outcome"], None] | None = None
    allowance: Allowance | None = None


@dataclass
class Outcome:
    """The history and the result of a training. `chosen`, `lowest` and `diverged` have an entry for each run.

    Attributes:
        history: For each check: its step, the mean training loss since the check before, and the job's
            figures.
        chosen: The step whose weights were kept, or 0 for the initial ones. `lowest` is its validation error.
        diverged: The step at which the loss stopped being finite, or 0.
        step: How many steps were taken. `seconds` is how long they and the checks took.
        position: How far along its schedule the training is. It equals `step` unless the run is timed.
    """

    chosen: list[int]
    lowest: list[float]
    diverged: list[int]
    history: list[dict] = field(default_factory=list)
    step: int = 0
    seconds: float = 0.0
    position: float = 0.0

    def table(self, run: int = 0) -> pd.DataFrame:
        """Return one run's history, with a row for each check."""
        return pd.DataFrame(
            [{k: v if k == "step" else v[run] for k, v in row.items()} for row in self.history]
        )

    def followed_by(self, later: "Outcome") -> "Outcome":
        """Join this outcome of a single run with that of its next phase, whose steps count on from here."""
        if not later.step:
            return self
        history = self.history + [row | {"step": self.step + row["step"]} for row in later.history]
        chosen, diverged = self.step + later.chosen[0], later.diverged[0] and self.step + later.diverged[0]
        return Outcome(
            [chosen], later.lowest, [diverged], history, self.step + later.step, self.seconds + later.seconds
        )

    def divergence(self) -> str:
        """Return the message for a run whose loss stopped being finite, with a likely cause and remedy."""
        step, kept = self.diverged[0], self.chosen[0]
        cause = "inputs or targets of a huge scale" if step == 1 else "too high a learning rate"
        remedy = "Rescale them" if step == 1 else "Lower training.rate, or set training.clip=1"
        weights = f"best weights before it, of step {kept:,}," if kept else "initial weights"
        what = f"The loss stopped being finite at step {step:,}, likely from {cause}."
        return f"{what} The {weights} were kept. {remedy}."

    def report_divergence(self) -> None:
        """Warn of a divergence if trained weights were kept, and raise if only the initial ones were."""
        if self.diverged[0] and not self.chosen[0]:
            raise TaskwiseError(self.divergence())
        if self.diverged[0]:
            warn(self.divergence())


class Stopped(KeyboardInterrupt):
    """Raised when training was asked to stop, after it has saved its checkpoint."""


def train(job: Job, plan: Plan) -> Outcome:
    """Run the job, from its checkpoint if there is one, and leave the selected weights in its model."""
    state = _State(job, plan.checkpoint)
    outcome, saved = state.outcome, time.monotonic()
    pace = plan.allowance and Pace(plan.allowance, plan.steps, outcome.seconds)
    checks = max(plan.checks, 2) if pace else plan.checks  # an earlier check times the last one
    check_positions = [round(plan.steps * (check + 1) / checks) for check in range(checks)]
    with progress(plan.label, plan.steps, outcome.position) as advance, _stop_requests(plan) as requests:
        while outcome.position < plan.steps and not all(outcome.diverged):
            started, before = time.monotonic(), outcome.position
            job.lead = before - outcome.step
            state.add(job.step(outcome.step))
            stepped, can_check = time.monotonic(), True
            outcome.position += 1
            if pace:
                paced = pace.after_step(before, stepped - started), pace.can_check
                outcome.position, can_check = job.ranks.first(paced)
            advance(outcome.position - before)
            is_last = outcome.position >= plan.steps
            if is_last or (can_check and any(before < mark <= outcome.position for mark in check_positions)):
                advance(0, _check(job, plan, state, is_last))
                if pace:
                    pace.after_check(time.monotonic() - stepped)
            now = time.monotonic()
            outcome.seconds += now - started
            stop, save_is_due = job.ranks.any(bool(requests), now - saved >= plan.checkpoint_seconds)
            if stop or save_is_due or is_last:
                state.read_losses()
                state.save()
                saved = time.monotonic()
            if stop:
                note(f"Stopped after step {outcome.step}, and saved. Run again with --resume to go on.")
                raise Stopped
    job.model.load_state_dict(state.best)
    job.model.eval()
    return outcome


def _check(job: Job, plan: Plan, state: "_State", is_last: bool) -> str | None:
    """Validate, unless every run has diverged, and return a status line."""
    state.read_losses()
    if all(state.outcome.diverged):
        return None
    status = state.check(job.ranks.first(dict(job.validate())), plan.select, is_last)
    if plan.watch and job.ranks.writes:
        plan.watch(state.outcome)
    return status


class _State:
    """The state of a training that a checkpoint holds: the job's tensors, the best weights and the outcome.

    It is restored from the checkpoint at `path`, if that exists.
    """

    def __init__(self, job: Job, path: Path | None) -> None:
        self._job, self._path, runs = job, path, job.runs or 1
        self.outcome = Outcome([0] * runs, [float("inf")] * runs, [0] * runs)
        self.best = {name: value.clone() for name, value in job.model.state_dict().items()}
        self._losses = torch.zeros(runs, dtype=torch.float64)
        self._best_parts = np.zeros(0)
        self._unread: list[Tensor] = []
        resumes = job.ranks.writes and path is not None and path.exists()
        if stored := job.ranks.first(read_tensors(path) if resumes and path else None):
            # A checkpoint may lack tensors that training never changes, and the model has those already.
            job.model.load_state_dict(self.best | under("model", stored))
            for name, part in job.parts.items():
                part.load_state_dict(under(name, stored))
            for name, value in under("best", stored).items():
                self.best[name].copy_(value)
            self._losses = stored["losses"].clone()
            self._best_parts = stored.get(PARTS, torch.zeros(0)).numpy().copy()
            outcome = json.loads(stored["outcome"].numpy().tobytes())
            self.outcome = Outcome(**upgrade_checkpoint(outcome))

    def save(self) -> None:
        """Write the checkpoint, if there is a path for it and this rank is the one that writes."""
        if self._path is not None and self._job.ranks.writes:
            text = bytearray(json.dumps(asdict(self.outcome)).encode())
            tensors = {"outcome": torch.frombuffer(text, dtype=torch.uint8), "losses": self._losses}
            tensors[PARTS] = torch.tensor(self._best_parts)
            for name, part in {"model": self._job.model, **self._job.parts}.items():
                tensors |= prefixed(name, part.state_dict())
            write_tensors(self._path, tensors | prefixed("best", self.best))

    def add(self, losses: Tensor) -> None:
        """Count a step. On a GPU its losses are read later, so the next inputs can be prepared meanwhile."""
        self._unread.append(losses.detach().view(-1))
        self.outcome.step += 1
        if losses.is_cpu or len(self._unread) == _STEPS_AHEAD:
            self.read_losses()

    def read_losses(self) -> None:
        """Wait for the unread losses, add them up, and record each run's first that is not finite."""
        if not self._unread:
            return
        losses, self._unread = torch.stack(self._unread).cpu().double(), []
        self._job.ranks.sum([losses])
        self._losses += losses.sum(0)
        diverged, first_step = self.outcome.diverged, self.outcome.step - len(losses) + 1
        for row, run in np.argwhere(~np.isfinite(losses.numpy())).tolist():
            diverged[run] = diverged[run] or first_step + row

    def check(self, figures: Mapping[str, Any], select: str, is_last: bool) -> str:
        """Record a check, keep the weights of each run that `select` prefers, and return a status line."""
        outcome, figures = self.outcome, dict(figures)
        parts = np.asarray(figures.pop(PARTS, ()), float)
        since = outcome.step - (outcome.history[-1]["step"] if outcome.history else 0)
        row = {name: np.ravel(v).tolist() for name, v in {"loss": self._losses / since, **figures}.items()}
        outcome.history.append({"step": outcome.step, **row})
        self._losses.zero_()
        errors = np.array(row.get("validation_error", row["loss"]))
        by_error = select == "best" and "validation_error" in row
        better = errors <= outcome.lowest if by_error else np.isfinite(errors)
        if is_last and len(parts) == len(self._best_parts) > 0:
            better |= not clearly_beats(self._best_parts, parts)
        better &= np.equal(outcome.diverged, 0)
        self._best_parts = parts if better.all() else self._best_parts
        outcome.chosen = np.where(better, outcome.step, outcome.chosen).tolist()
        outcome.lowest = np.where(better, errors, outcome.lowest).tolist()
        for name, value in self._job.model.state_dict().items():
            if better.all():
                self.best[name].copy_(value)
            elif better.any():
                self.best[name][better] = value[better]
        return ", ".join(f"{name.replace('_', ' ')} {np.median(values):.4g}" for name, values in row.items())


@contextmanager
def _stop_requests(plan: Plan) -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, so that the loop can finish its step and save before it stops.

    A second Ctrl-C stops at once. Without a checkpoint, or outside the main thread, signals are left alone.
    """
    requests: list[int] = []

    def request(number: int, frame: object) -> None:
        if requests and number == signal.SIGINT:
            raise KeyboardInterrupt
        requests.append(number)

    listens = plan.checkpoint is not None and threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, request) for n in (signal.SIGINT, signal.SIGTERM) if listens}
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
