"""examples/serve.py against Python's own answers, and how long one row takes over HTTP.

python -m venv light && light/bin/pip install onnxruntime tokenizers
python benchmarks/serving.py FOLDER light/bin/python [further interpreters]

The models are made in FOLDER on the first call, and later calls only serve them.
"""

import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd

SERVER = Path(__file__).parents[1] / "examples" / "serve.py"
REQUESTS = 300


def make_table(folder: Path) -> None:
    """A default fit to the schools' exams, adapted to five pupils of each new school."""
    from league_tables import TABLES

    import taskwise

    table = next(each for each in TABLES if each.name == "exam")
    seen, unseen = table.split()
    support = unseen.groupby(table.task).head(5)
    model = taskwise.fit(seen, task=table.task, target=table.target).adapt(support)
    rows = unseen.drop(index=support.index, columns=table.target).sample(REQUESTS, random_state=0)
    rows.iloc[:3, rows.columns.get_loc("standLRT")] = [-999, np.nan, 400]
    rows.iloc[3, rows.columns.get_loc(table.task)] = 1000
    model.export(folder / "table.onnx")
    store(folder / "table.json", rows, model.predict_table(rows))


def make_text(folder: Path) -> None:
    """MiniLM with five examples of 20 of clinc150's intents. A third of the queries are of none."""
    from text_data import COLUMNS, MINILM, draw, out_of_scope, some_classes, split

    import taskwise

    model = taskwise.adapt(MINILM, draw(some_classes(split("clinc150", "train"), 20), 5, 0), **COLUMNS)
    texts = [*draw(some_classes(split("clinc150", "test"), 20), 10, 0)["text"], *out_of_scope("test")["text"]]
    rows = pd.DataFrame({"text": ["", "Где моя карта?", "卡在哪里 card", "🦩", *texts][:REQUESTS]})
    model.export(folder / "text.onnx", abstain=True)
    expected = model.predict_table(rows, abstain=True, sets=True)
    store(folder / "text.json", rows, expected.rename(columns={"prediction": "label"}))


def store(path: Path, rows: pd.DataFrame, expected: pd.DataFrame) -> None:
    tables = {"rows": rows, "expected": expected}
    path.write_text(json.dumps({name: json.loads(t.to_json(orient="records")) for name, t in tables.items()}))


def serve(python: str, graph: Path) -> None:
    """Send each row in a request of its own, over one connection."""
    stored, started = json.loads(graph.with_suffix(".json").read_text()), time.perf_counter()
    with subprocess.Popen(
        [python, SERVER, graph, "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            connection = HTTPConnection("127.0.0.1", int(server.stdout.readline().rsplit(":", 1)[1]))
            answers, ends = [], []
            for row in stored["rows"]:
                connection.request("POST", "/", json.dumps([row]).encode())
                answers += json.load(connection.getresponse())
                ends.append(time.perf_counter())
        finally:
            server.kill()
    median, slow = 1000 * np.quantile(np.diff(ends), [0.5, 0.95])
    print(f"  {graph.stem}: ready in {ends[0] - started:.1f} s, a row in {median:.2f} ms (95%: {slow:.2f})")
    print(f"    {compared(pd.DataFrame(answers), pd.DataFrame(stored['expected']))}")


def compared(answers: pd.DataFrame, expected: pd.DataFrame) -> str:
    same = (answers["problem"] != "") == expected["problem"].notna()
    if "label" in answers:
        same &= answers["label"] == expected["label"].fillna("")
        same &= answers["set"].str.join("|") == expected["set"].fillna("")
        detail = f"{answers['abstain'].sum()} abstain"
    else:
        numbers = ["prediction", "lower", "upper"]
        same &= np.isclose(answers[numbers], expected[numbers], atol=1e-4, equal_nan=True).all(1)
        detail = (
            f"the largest difference is {(answers[numbers] - expected[numbers]).abs().max(axis=None):.0e}"
        )
    refused = sum(answers["problem"] != "")
    return f"{same.sum()} of {len(same)} answers are Python's; {detail}; {refused} get none"


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    for name, make in {"table": make_table, "text": make_text}.items():
        if not (folder / f"{name}.json").exists():
            make(folder)
    about = "import importlib.util as u, onnxruntime as o; print(o.__version__, bool(u.find_spec('torch')))"
    for python in sys.argv[2:]:
        version, has_torch = subprocess.check_output([python, "-c", about], text=True).split()
        print(f"ONNX Runtime {version}, {'with' if has_torch == 'True' else 'without'} PyTorch installed")
        for name in ("table", "text"):
            serve(python, folder / f"{name}.onnx")
