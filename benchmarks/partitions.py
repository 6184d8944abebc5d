"""`predict_partitioned` on a cluster of this machine, whose workers have one thread and 2 GB each.

python benchmarks/partitions.py FOLDER [large] [speed] [default]

large    ten million rows on two workers, of which one is killed midway, against one process's answers
speed    two workers against one, on two million rows; it needs a quiet machine
default  the same for the default blend, on half a million rows

Half of the rows are support. Each task has ten of each, scattered over all files. FOLDER keeps the made data.
"""

import importlib
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import taskwise

os.environ["TASKWISE_QUIET"] = "1"
dask.config.set({"distributed.deploy.lost-worker-timeout": "5m"})  # a killed worker may be slow to come back
FILES = 10


def made(tasks: np.ndarray, seed: int) -> pd.DataFrame:
    """A row of eight numbers for each of these tasks, whose level and first slope depend on its id."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(len(tasks), 8))
    y = x.sum(1) + np.sin(tasks) * x[:, 0] + 2 * np.cos(1.7 * tasks) + random.normal(size=len(x))
    return pd.DataFrame(x).add_prefix("x").assign(task=tasks, y=y)


def parquet(folder: Path, rows: int) -> Path:
    """Write the folders `support` and `queries`, with one row of every task in each file."""
    if not (data := folder / f"{rows}-rows").exists():
        for offset, name in enumerate(("support", "queries")):
            (data / name).mkdir(parents=True)
            for number in range(FILES):
                table = made(np.arange(rows // (2 * FILES)), 2 * number + offset + 1)
                (table.drop(columns="y") if offset else table).to_parquet(data / name / f"{number}.parquet")
    return data


def fitted(folder: Path, learner: str | None) -> taskwise.Run:
    if not (out := folder / f"{learner or 'default'}-run").exists():
        options = {"learner": learner, "steps": 200} if learner else {}
        taskwise.fit(made(np.arange(200).repeat(20), 0), task="task", target="y", out=out, **options)
    return taskwise.load(out)


def cluster(workers: int) -> LocalCluster:
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    return LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit="2GB", **local)


def import_everything() -> None:
    """A worker does this once in its life, so it is left out of the time."""
    importlib.import_module("taskwise.distributed.predicting")


def usage() -> tuple[int, float]:
    """This process's peak resident memory in MB, and its CPU seconds. Linux only."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 // 10**6, time.process_time()


def answer(run: taskwise.Run, data: Path) -> float:
    """Write the answers as Parquet, and return the seconds that it took."""
    shutil.rmtree(data / "answers", ignore_errors=True)
    started = time.perf_counter()
    lazy = run.predict_partitioned(dd.read_parquet(data / "support"), dd.read_parquet(data / "queries"))
    lazy.to_parquet(data / "answers", write_index=False)
    return time.perf_counter() - started


def kill_midway(client: Client, pid: int) -> None:
    """Kill this worker once a quarter of the partitions have been answered."""
    prefixes = client.cluster.scheduler.task_prefixes
    while not any(
        "adapt_and_answer" in name and prefix.state_counts["memory"] >= FILES // 2
        for name, prefix in list(prefixes.items())
    ):
        time.sleep(0.1)
    os.kill(pid, signal.SIGKILL)
    print("  killed a worker", flush=True)


def large(folder: Path) -> None:
    run, data = fitted(folder, "ridge"), parquet(folder, 10_000_000)
    with cluster(2) as workers, Client(workers) as client:
        victim = min(client.run(os.getpid).values())
        threading.Thread(target=kill_midway, args=(client, victim), daemon=True).start()
        seconds, peaks = answer(run, data), [peak for peak, _ in client.run(usage).values()]
    print(f"ten million rows: {seconds:.0f} s; the workers' peaks are {peaks} MB")
    some = [("task", "in", list(range(0, 500_000, 100)))]
    support, queries, answers = (
        pd.read_parquet(data / name, filters=some) for name in ("support", "queries", "answers")
    )
    numbers = ["prediction", "lower", "upper"]
    gap = np.abs(answers[numbers].to_numpy() - run.adapt(support).predict_table(queries)[numbers].to_numpy())
    count = pd.read_parquet(data / "answers", columns=["prediction"])["prediction"].count()
    print(f"  {count:,} answers; those of every hundredth task differ from one process's by {gap.max():.0e}")


def speed(folder: Path, learner: str | None = "ridge", rows: int = 2_000_000) -> None:
    run, data, seconds = fitted(folder, learner), parquet(folder, rows), {}
    for count in (1, 2):
        with cluster(count) as workers, Client(workers) as client:
            client.run(import_everything)
            before = sum(cpu for _, cpu in client.run(usage).values())
            seconds[count] = answer(run, data)
            peaks, cpu = zip(*client.run(usage).values(), strict=True)
        print(
            f"{count} of the workers: {seconds[count]:.1f} s, {sum(cpu) - before:.1f} CPU s, {max(peaks)} MB"
        )
    print(
        f"{learner or 'default'}, {rows:,} rows: two are {seconds[1] / seconds[2]:.2f} times as fast as one"
    )


def default(folder: Path) -> None:
    speed(folder, None, 500_000)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, speed, default)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]).absolute())
