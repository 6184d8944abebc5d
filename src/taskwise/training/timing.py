"""From minutes to a number of steps, by a short timing."""

import time

from taskwise.training.loop import Job


def seconds_per_step(job: Job, patience: float) -> float:
    """The mean time of a step, over about `patience` seconds. The job is spoilt for further use."""
    times: list[float] = []
    while not job.ranks.any(len(times) >= 3 and sum(times[1:]) >= patience)[0]:
        started = time.perf_counter()
        job.step(len(times)).cpu()
        times.append(time.perf_counter() - started)
    return sum(times[1:]) / len(times[1:])


def steps_within(job: Job, seconds: float, checks: int) -> int:
    """How many steps fit in the time beside that many checks, which may take at most half of it."""
    started = time.perf_counter()
    step = seconds_per_step(job, min(3.0, seconds / 30))
    timed = time.perf_counter()
    job.validate()
    now = time.perf_counter()
    left = max(seconds - (now - started) - checks * (now - timed), seconds / 2)
    return max(1, int(0.97 * left / step))
