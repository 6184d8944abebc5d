"""The command's dealings with its process. The scripts here import no numerical library, and so are quick."""

import os
import subprocess
import sys

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


def run(body, stdout=subprocess.PIPE, **environment):
    script = f"""import signal
from taskwise.cli import app, main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
@app.command()
def probe():
    {body}
main(['probe'])"""
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment, timeout=60
    )


@posix_only
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_short_write_fails_the_command(tmp_path, unbuffered):
    limit = "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    with (tmp_path / "out").open("wb") as file:
        ended = run(f"{limit}; sys.stdout.write('x' * 500)", file, PYTHONUNBUFFERED=unbuffered)
    assert (ended.returncode, ended.stderr.count(b"\n")) == (2, 1)
    assert b"output is incomplete" in ended.stderr


def test_a_closed_pipe_fails_the_command():
    reading, writing = os.pipe()
    os.close(reading)
    ended = run("print('x' * 100_000)", writing)
    os.close(writing)
    assert (ended.returncode, ended.stderr.count(b"\n")) == (2, 1)


def test_redirected_output_is_utf8_whatever_the_locale():
    ended = run(r"import sys; print('\u6771'); print('\u00b1', file=sys.stderr)", PYTHONIOENCODING="cp1252")
    assert (ended.stdout.decode().strip(), ended.stderr.decode().strip()) == ("東", "±")


@posix_only
def test_a_ctrl_c_that_is_swallowed_comes_again():
    body = """import contextlib, signal, time
    with contextlib.suppress(KeyboardInterrupt): signal.raise_signal(signal.SIGINT)
    for _ in range(400): time.sleep(0.1)
    print('finished')"""
    ended = run(body)
    assert (ended.returncode, ended.stdout) == (130, b"")


@pytest.mark.parametrize(
    "words",
    [
        ["data", "check", "x.csv", "--order", "a", "--order=b"],
        ["fit", "sine", "--out", "x", "--steps", 1, "--steps", 2],
        ["evaluate", "x", "--within-group", "--no-within-group"],
    ],
)
def test_a_repeated_flag_is_refused(cli, words):
    ended = cli(*words)
    assert ended.code == 2 and "takes one value" in ended.err
