"""examples/serve.py, on a port of this machine and in a process that cannot import PyTorch or taskwise."""

import json
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
from made_text import in_cyrillic, make_sentence_model, make_texts

import taskwise

SERVER = Path(__file__).parents[1] / "examples" / "serve.py"
ALONE = """import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "taskwise", "pandas", "transformers"]))
runpy.run_path(sys.argv.pop(1), run_name="__main__")"""


@contextmanager
def serving(path):
    """Yield a function that sends a body, and gives the status and the answer."""
    command = [sys.executable, "-c", ALONE, SERVER, path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, port = process.stdout.readline().rsplit(":", 1)
            assert address == "Listening on http://127.0.0.1"
            connection = HTTPConnection("127.0.0.1", int(port), timeout=60)

            def send(body, method="POST"):
                connection.request(method, "/", body)
                response = connection.getresponse()
                return response.status, json.load(response)

            yield send
            connection.close()
        finally:
            process.kill()


def test_a_table_is_served_and_bad_requests_are_explained(table_run, table_file, tmp_path):
    model = taskwise.adapt(table_run, table_file)
    model.export(tmp_path / "model.onnx")
    rows = pd.DataFrame({"shop": ["003", "new"], "day": ["Weekend", None]}).merge(
        pd.DataFrame({"price": [*np.linspace(-1, 1, 40), np.nan, -999, 70]}), "cross"
    )
    with serving(tmp_path / "model.onnx") as send:
        assert [given["name"] for given in send(None, "GET")[1]["inputs"]] == ["price", "day", "shop"]
        for body, message in [
            ("[{", "Expecting"),
            ('{"shop": "003"}', "list of rows"),
            ('[{"shop": "003", "day": null}]', "needs 'price'"),
            ('[{"shop": "003", "day": null, "price": "cheap"}]', "'price' takes numbers"),
            ('[{"shop": "003", "day": null, "price": [1]}]', "price"),
            ('[{"shop": {}, "day": null, "price": 1}]', "'shop' takes strings"),
        ]:
            status, answer = send(body)
            assert status == 400 and message in answer["error"]
        assert send("[]") == (200, [])
        answers = pd.DataFrame(send(rows.to_json(orient="records"))[1])
    expected, numbers = model.predict_table(rows), ["prediction", "lower", "upper"]
    np.testing.assert_allclose(answers[numbers], expected[numbers], atol=1e-4)
    assert (answers["problem"] != "").tolist() == expected["problem"].notna().tolist()


def test_texts_are_served_with_sets_and_abstaining(tmp_path):
    encoder = make_sentence_model(tmp_path / "bert")
    model = taskwise.adapt(encoder, make_texts(each=10), text="message", target="topic")
    model.export(tmp_path / "model.onnx", abstain=True)
    texts = [
        *make_texts(["apple", "bank", "night", "lemon"], 3, seed=1)["message"],
        " apples\r\n",
        "apple \ud83d",
    ]
    texts += ["", " ", "😀 😀", "😀 apple", in_cyrillic("the bank"), "order 12 สวัสดีครับผมชื่อ"]
    texts += ["bank " + "я" * count for count in (3, 4, 5)]  # most of the letters decide
    with serving(tmp_path / "model.onnx") as send:
        answers = pd.DataFrame(send(json.dumps([{"message": text} for text in texts]))[1])
    expected = model.predict_table(texts, abstain=True, sets=True)
    assert {"apple", "bank", "none of these", ""} <= set(answers["label"])
    assert answers["label"].tolist() == expected["prediction"].fillna("").tolist()
    assert answers["set"].str.join("|").tolist() == expected["set"].fillna("").tolist()
    assert (answers["problem"] != "").tolist() == expected["problem"].notna().tolist()
