"""Each benchmark layout, on small files written in its format; and `data get`, against a loopback server."""

import hashlib
import io
import os
import pickle
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.benchmarks import BENCHMARKS, download
from taskwise.data.benchmarks.archives import unpack
from taskwise.data.benchmarks.catalogue import Benchmark
from taskwise.data.images.decode import pixels
from taskwise.data.reading import read

RED = np.tile(np.uint8([200, 0, 0]), (4, 8, 8, 1))
PARTS = ("train", "val", "test")


def png(image=RED[0]):
    Image.fromarray(image).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, 2))


def metaoptnet(folder):
    for number, part in enumerate(("train_phase_train", "val", "test")):
        write(
            folder / f"miniImageNet_category_split_{part}.pickle",
            {b"data": RED, b"labels": [2 * number] * 2 + [2 * number + 1] * 2},
        )


def ren(folder):
    for part in ("train", "validation", "test"):
        write(
            folder / f"mini-imagenet-cache-{part}.pkl",
            {"image_data": RED, "class_dict": {"n1": [0, 2], "n2": [1, 3]}},
        )


def tiered_arrays(folder):
    for part in PARTS:
        write(folder / f"{part}_labels.pkl", {"labels": [0, 0, 1, 1]})
        np.savez_compressed(folder / f"{part}_images.npz", images=RED[..., ::-1])


def tiered_pngs(folder):
    for part in PARTS:
        write(folder / f"{part}_labels.pkl", {"label_specific": np.array([0, 0, 1, 1])})
        write(folder / f"{part}_images_png.pkl", [np.frombuffer(png(), np.uint8)[:, None]] * 4)


def ravi(folder):
    for number, part in enumerate(PARTS):
        labels = [f"n0{number}{n}" for n in (1, 2)]
        write(
            folder / f"{part}.csv",
            (
                "filename,label\n" + "".join(f"{n}0000000{k}.jpg,{n}\n" for n in labels for k in (2, 3))
            ).encode(),
        )
        for label in labels:
            for image, content in ((9, png(0 * RED[0])), (10, png()), (100, png())):
                write(folder / label / f"{label}_{image}.JPEG", content)


@pytest.mark.parametrize("layout", [metaoptnet, ren, tiered_arrays, tiered_pngs, ravi])
@pytest.mark.parametrize("top_folder", [".", "archive"])
def test_a_layout_gives_two_red_classes_in_each_part(layout, top_folder, tmp_path):
    (tmp_path / top_folder).mkdir(exist_ok=True)
    layout(tmp_path / top_folder)
    data = read(tmp_path, DataConfig())
    assert sorted(name.split("/")[0] for name in data.units) == sorted(PARTS * 2)
    assert [pixels(data.inputs.item(row), 8, 3)[0, 0].tolist() for row in range(len(data))] == [
        [200, 0, 0]
    ] * 12


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cifar-fs", ["train/apple", "val/beaver", "test/leopard"]),
        ("fc100", ["train/apple", "test/beaver", "val/leopard"]),
    ],
)
def test_the_cifar_archive_gives_both_splits(name, expected, tmp_path):
    half = {"data": np.repeat(np.uint8([[200, 0, 0]] * 3), 1024, 1), "fine_labels": [0, 1, 2]}
    for file, content in {
        "train": half,
        "test": half,
        "meta": {"fine_label_names": ["apple", "beaver", "leopard"]},
    }.items():
        write(tmp_path / "cifar-100-python" / file, content)
    (tmp_path / name).mkdir()
    with tarfile.open(tmp_path / name / "cifar-100-python.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "cifar-100-python", "cifar-100-python")
    data = read(tmp_path / name, DataConfig())
    assert {name: len(rows) for name, rows in data.units.items()} == dict.fromkeys(expected, 2)
    assert data.inputs.item(0)[5, 5].tolist() == [200, 0, 0]


@pytest.mark.parametrize(
    "files",
    [
        {
            f"CUB_200_2011/images/00{n + 1}.Bird": part
            for n, part in enumerate(["train", "val", "train", "test"])
        },
        {"cifar100/data/apple": "train", "cifar100/data/beaver": "val", "cifar100/data/fox": "test"},
        {
            "images_background/Hebrew/character01": "val",
            "images_evaluation/Gurmukhi/character41": "train",
            "images_evaluation/Gurmukhi/character42": "test",
        },
    ],
    ids=["cub", "learn2learn", "omniglot"],
)
def test_folders_get_their_standard_split(files, tmp_path):
    (tmp_path / "cifar100" / "splits" / "bertinetto").mkdir(parents=True)
    for name in files:
        write(tmp_path / name / "1.png", png())
    assert read(tmp_path, DataConfig()).parts.tolist() == list(files.values())


def test_a_pickle_that_calls_a_function_is_refused(tmp_path):
    class Calls:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    ren(tmp_path)
    write(tmp_path / "mini-imagenet-cache-test.pkl", Calls())
    with pytest.raises(TaskwiseError, match="not plain data"):
        read(tmp_path, DataConfig())
    assert not (tmp_path / "made").exists()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "size", "message"), [("../escaped", 1, "outside its folder"), ("zeros", 2**25, "200 times")]
)
def test_an_archive_is_kept_in_bounds(name, size, message, tmp_path):
    write(tmp_path / "archive.zip", zipped({name: bytes(size)}))
    with pytest.raises(TaskwiseError, match=message):
        unpack(tmp_path / "archive.zip", tmp_path / "into")
    assert [path.name for path in tmp_path.rglob("*")] == ["archive.zip"]


ARCHIVE = zipped({"cat/1.png": png(), "noise": os.urandom(5000)})


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Answers each request with the next of `replies`: (content, how many bytes of it to send)."""
    replies, starts = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content, most = replies.pop(0)
            starts.append(int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if starts[-1] else 200)
            self.send_header("Content-Length", str(len(content) - starts[-1]))
            self.end_headers()
            self.wfile.write(content[starts[-1] :][:most])

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{own.server_port}/set.zip"
        monkeypatch.setitem(
            BENCHMARKS, "toy", Benchmark("a toy", {address: hashlib.md5(ARCHIVE).hexdigest()})
        )
        monkeypatch.setenv("TASKWISE_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield replies, starts
        own.shutdown()


def test_a_broken_download_goes_on_where_it_stopped(server):
    replies, starts = server
    replies += [(ARCHIVE, 2000), (ARCHIVE, None)]
    with pytest.raises(TaskwiseError, match="Run again to continue"):
        download.get("toy")
    assert (download.get("toy") / "cat" / "1.png").read_bytes() == png()
    assert starts == [0, 2000]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<html>Quota exceeded</html>", "a web page"), (zipped({"a": "b"}), "checksum")],
    ids=["page", "other"],
)
def test_a_wrong_download_is_rejected_and_not_kept(server, content, message, tmp_path):
    server[0].append((content, None))
    with pytest.raises(TaskwiseError, match=message):
        download.get("toy")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_local_archive_stands_in_for_the_download(server, cli, tmp_path):
    write(tmp_path / "copy.zip", ARCHIVE)
    assert cli("data", "get", "toy", "--archive", tmp_path / "copy.zip").code == 0
    assert f"in {tmp_path / 'toy'}" in cli("data", "list").out
    assert not server[1]
