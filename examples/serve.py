"""Serve an exported model of tables or texts over HTTP, without taskwise or PyTorch.

    pip install onnxruntime tokenizers          # tokenizers is only for text
    python serve.py model.onnx --port 8000
    curl localhost:8000 -d '[{"shop": "north", "price": 2.5, "day": "weekend"}]'

POST a JSON list of rows, and get a list of answers. GET says what a row holds. The server has neither TLS
nor passwords, so it listens only on this machine unless --host says otherwise.
"""

import argparse
import json
import math
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnxruntime

MOST_BYTES = 2**24
ROWS_AT_ONCE = 64  # which bounds the memory that a request takes


class Model:
    """An ONNX file that `taskwise export` wrote, and the tokenizers beside it."""

    def __init__(self, path: Path) -> None:
        self.session = onnxruntime.InferenceSession(path)
        stored = self.session.get_modelmeta().custom_metadata_map
        self.metadata = {key: json.loads(value) for key, value in stored.items()}
        self.outputs = [output.name for output in self.session.get_outputs()]
        self.tokenizers = {}
        for given in self.metadata["inputs"]:
            if "tokenizer" in given:
                self.tokenizers[given["name"]] = open_tokenizer(path.with_name(given["tokenizer"]))

    def predict(self, rows: list[dict]) -> list[dict]:
        """Answer each row with a value for each of the graph's outputs."""
        answers = []
        for start in range(0, len(rows), ROWS_AT_ONCE):
            batch = rows[start : start + ROWS_AT_ONCE]
            feed = {given["name"]: self._cells(given, batch) for given in self.metadata["inputs"]}
            for values in zip(*(output.tolist() for output in self.session.run(None, feed)), strict=True):
                answer = dict(zip(self.outputs, map(without_nan, values), strict=True))
                if "set" in answer:
                    answer["set"] = [self.metadata["labels"][n] for n in np.flatnonzero(answer["set"])]
                answers.append(answer)
        return answers

    def _cells(self, given: dict, rows: list[dict]) -> np.ndarray:
        column = given.get("column", given["name"])
        if not all(column in row for row in rows):
            raise ValueError(f"Every row needs {column!r}. Give null where it is not known.")
        cells = [row[column] for row in rows]
        if given["name"] not in self.tokenizers and given["type"] != "string":
            try:
                return np.array(cells, given["type"])  # null becomes NaN
            except (TypeError, ValueError, OverflowError):
                raise ValueError(f"{column!r} takes numbers, or null.") from None
        if any(isinstance(cell, list | dict) for cell in cells):
            raise ValueError(f"{column!r} takes strings, or null.")
        # Half of an emoji, which JSON can hold and UTF-8 cannot, becomes a question mark.
        texts = ["" if cell is None else str(cell).encode(errors="replace").decode() for cell in cells]
        if given["type"] == "string":
            return np.array(texts, object)
        return np.array([each.ids for each in self.tokenizers[given["name"]].encode_batch(texts)], np.int64)


def open_tokenizer(path: Path):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # as version 1 wants


def without_nan(value: object) -> object:
    """JSON has no NaN, so a number that is not given becomes null."""
    if isinstance(value, list):
        return list(map(without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Handler(BaseHTTPRequestHandler):
    """Answers the requests of one connection."""

    model: Model
    protocol_version = "HTTP/1.1"  # which keeps the connection open
    disable_nagle_algorithm = True
    wbufsize = -1  # so that headers and body leave in one packet
    timeout = 60

    def do_GET(self) -> None:
        self.reply(200, {"inputs": self.model.metadata["inputs"], "outputs": self.model.outputs})

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MOST_BYTES:
            self.close_connection = True
            self.reply(413, {"error": f"Send a Content-Length, of at most {MOST_BYTES} bytes."})
            return
        try:
            rows = json.loads(self.rfile.read(int(length)))
            if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
                raise ValueError('Send a list of rows, as in [{"column": "cell"}].')
            self.reply(200, self.model.predict(rows))
        except (
            ValueError,
            RecursionError,
            onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument,
        ) as error:
            self.reply(400, {"error": str(error)})

    def handle_expect_100(self) -> bool:
        """curl waits for leave to send a long body, which must not stay in the buffer."""
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def reply(self, status: int, content: object) -> None:
        body = json.dumps(content).encode()
        self.send_response_only(status)  # send_response would log every request
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="a file that taskwise export wrote")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free")
    arguments = parser.parse_args()
    if not arguments.model.is_file():
        parser.error(
            f"{arguments.model} is not a file. Write one with: taskwise export MODEL --out FILE.onnx"
        )
    Handler.model = Model(arguments.model)
    with ThreadingHTTPServer((arguments.host, arguments.port), Handler) as server:
        print(f"Listening on http://{arguments.host}:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
