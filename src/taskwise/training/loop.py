"""The loop. It knows a job only by its step, its validation and its named tensors."""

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
from taskwise.storage import read_tensors, write_tensors
from taskwise.storage.folders import prefixed, under
from taskwise.storage.migrations import upgrade_checkpoint
from taskwise.training.ranks import ALONE, Ranks
from taskwise.training.timing import Allowance, Pace

_STEPS_AHEAD = 16  # how far the host may run ahead of a device


class Job(ABC):
    """One run, or R stacked ones, in training.

    Attributes:
        model: What training is for. Selection keeps a copy of this.
        parts: All else that changes in training, each with `state_dict` and `load_state_dict`.
        runs: R, if every tensor of the model leads with that dimension.
        lead: How many steps the schedule is ahead of the steps taken. It is 0 unless the run is timed.
    """

    model: nn.Module
    parts: dict[str, Any]
    runs: int | None = None
    ranks: Ranks = ALONE
    lead: float = 0.0

    def position(self, index: int) -> float:
        """Where step `index` lies on the schedule of rates and phases."""
        return index + self.lead

    @abstractmethod
    def step(self, index: int) -> Tensor:
        """Take step `index`, and return this rank's share of each run's loss."""

    @abstractmethod
    def validate(self) -> Mapping[str, Any]:
        """Figures for each run. Selection takes the lowest `validation_error`."""


@dataclass(frozen=True)
class Plan:
    """How long to train, and what to keep.

    Attributes:
        steps: The length of the schedule.
        checks: How many validation checks are spread over it.
        select: Keep the weights of the `best` check, or of the `last`.
        checkpoint: The file to save to every `checkpoint_seconds`, and to resume from.
        label: What the progress bar says.
        watch: Is called after each check.
        allowance: Go through the schedule in this time, with however many steps that takes.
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
    """Every list has an entry for each run.

    Attributes:
        history: For each check, its step, the mean training loss since the last, and the job's figures.
        chosen: The step whose weights were kept, and `lowest` its validation error.
        diverged: The step at which the loss stopped being finite, or 0.
        step: How many steps were taken, in so many `seconds`.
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
        """One run's history, with a row for each check."""
        return pd.DataFrame(
            [{k: v if k == "step" else v[run] for k, v in row.items()} for row in self.history]
        )

    def followed_by(self, later: "Outcome") -> "Outcome":
        """One run's two phases as one."""
        if not later.step:
            return self
        history = self.history + [row | {"step": self.step + row["step"]} for row in later.history]
        chosen, diverged = self.step + later.chosen[0], later.diverged[0] and self.step + later.diverged[0]
        return Outcome(
            [chosen], later.lowest, [diverged], history, self.step + later.step, self.seconds + later.seconds
        )

    def divergence(self) -> str:
        """What to tell the user of a run whose loss stopped being finite."""
        step, kept = self.diverged[0], self.chosen[0]
        cause = "inputs or targets of a huge scale" if step == 1 else "too high a learning rate"
        remedy = "Rescale them" if step == 1 else "Lower training.rate, or set training.clip=1"
        weights = f"best weights before it, of step {kept:,}," if kept else "initial weights"
        what = f"The loss stopped being finite at step {step:,}, likely from {cause}."
        return f"{what} The {weights} were kept. {remedy}."


class Stopped(KeyboardInterrupt):
    """Training was asked to stop, and has saved its checkpoint."""


def train(job: Job, plan: Plan) -> Outcome:
    """Run the job, from its checkpoint if there is one, and leave the selected weights in its model."""
    state = _State(job, plan.checkpoint)
    outcome, saved = state.outcome, time.monotonic()
    pace = plan.allowance and Pace(plan.allowance, plan.steps, outcome.seconds)
    checks = max(plan.checks, 2) if pace else plan.checks  # a pace must know how long the last one will take
    marks = [round(plan.steps * (check + 1) / checks) for check in range(checks)]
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
            if is_last or (can_check and any(before < mark <= outcome.position for mark in marks)):
                advance(0, _check(job, plan, state))
                if pace:
                    pace.after_check(time.monotonic() - stepped)
            now = time.monotonic()
            outcome.seconds += now - started
            stop, due = job.ranks.any(bool(requests), now - saved >= plan.checkpoint_seconds)
            if stop or due or is_last:
                state.read_losses()
                state.save()
                saved = time.monotonic()
            if stop:
                note(f"Stopped after step {outcome.step}, and saved. Run again with --resume to go on.")
                raise Stopped
    job.model.load_state_dict(state.best)
    job.model.eval()
    return outcome


def _check(job: Job, plan: Plan, state: "_State") -> str | None:
    """Validate, unless every run has diverged, and return a status line."""
    state.read_losses()
    if all(state.outcome.diverged):
        return None
    status = state.check(job.ranks.first(dict(job.validate())), plan.select)
    if plan.watch and job.ranks.writes:
        plan.watch(state.outcome)
    return status


class _State:
    """All that a checkpoint holds."""

    def __init__(self, job: Job, path: Path | None) -> None:
        self._job, self._path, runs = job, path, job.runs or 1
        self.outcome = Outcome([0] * runs, [float("inf")] * runs, [0] * runs)
        self.best = {name: value.clone() for name, value in job.model.state_dict().items()}
        self._losses = torch.zeros(runs, dtype=torch.float64)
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
            outcome = json.loads(stored["outcome"].numpy().tobytes())
            self.outcome = Outcome(**upgrade_checkpoint(outcome))

    def _parts(self) -> dict[str, Any]:
        return {"model": self._job.model, **self._job.parts}

    def save(self) -> None:
        if self._path is not None and self._job.ranks.writes:
            text = bytearray(json.dumps(asdict(self.outcome)).encode())
            tensors = {"outcome": torch.frombuffer(text, dtype=torch.uint8), "losses": self._losses}
            for name, part in self._parts().items():
                tensors |= prefixed(name, part.state_dict())
            write_tensors(self._path, tensors | prefixed("best", self.best))

    def add(self, losses: Tensor) -> None:
        """Count a step. Off the CPU its losses are read later, so the next inputs are prepared meanwhile."""
        self._unread.append(losses.detach().view(-1))
        self.outcome.step += 1
        if losses.is_cpu or len(self._unread) == _STEPS_AHEAD:
            self.read_losses()

    def read_losses(self) -> None:
        """Wait for the steps taken so far, add up their losses, and note the first that was not finite."""
        if not self._unread:
            return
        losses, self._unread = torch.stack(self._unread).cpu().double(), []
        self._job.ranks.sum([losses])
        self._losses += losses.sum(0)
        for row, run in np.argwhere(~np.isfinite(losses.numpy())).tolist():
            self.outcome.diverged[run] = (
                self.outcome.diverged[run] or self.outcome.step - len(losses) + row + 1
            )

    def check(self, figures: Mapping[str, Any], select: str) -> str:
        """Record a check, keep the weights of the runs that it favours, and return a status line."""
        outcome = self.outcome
        since = outcome.step - (outcome.history[-1]["step"] if outcome.history else 0)
        row = {name: np.ravel(v).tolist() for name, v in {"loss": self._losses / since, **figures}.items()}
        outcome.history.append({"step": outcome.step, **row})
        self._losses.zero_()
        errors = np.array(row.get("validation_error", row["loss"]))
        by_error = select == "best" and "validation_error" in row
        better = (errors <= outcome.lowest if by_error else np.isfinite(errors)) & np.equal(
            outcome.diverged, 0
        )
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
    """Hold Ctrl-C and SIGTERM until the step is whole and saved. A second Ctrl-C stops at once."""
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
