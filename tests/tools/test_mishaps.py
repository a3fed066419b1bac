"""Whatever befalls `qopt-quantize` or `qopt-compare`, nothing is lost and there is no traceback."""

import ctypes
import faulthandler
import os
import re
import select
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from small_models import command, model, paired, random, run, with_variable

from qopt.api import compare, quantize
from qopt.dialects.errors import QoptError
from qopt.runtime import engines

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's processes and devices")
MODEL, DATA = model(with_variable()), random(2, 20, 1, 4)
ARGUMENTS = {
    "quantize": ["float.tflite", "-o", "out.tflite", "--effort", "low"],
    "compare": ["float.tflite", "other.tflite"],
}
both = pytest.mark.parametrize("tool", ARGUMENTS)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def before(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("float.tflite", "other.tflite", "out.tflite", "old.json"):
        Path(name).write_bytes(MODEL)
    Path("data").mkdir()
    np.save("data/0.npy", DATA)
    return contents()


def wait_until_gone(group):
    def is_running(status):
        try:
            state, _, its_group = status.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            return False
        return int(its_group) == group and state != "Z"

    deadline = time.monotonic() + 20
    while any(map(is_running, Path("/proc").glob("[0-9]*/stat"))):
        assert time.monotonic() < deadline, "a child outlived the command"
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("tool", "number", "send"),
    [
        ("quantize", signal.SIGINT, "killpg"),
        ("compare", signal.SIGINT, "killpg"),
        ("quantize", signal.SIGTERM, "kill"),
        ("compare", signal.SIGTERM, "killpg"),
    ],
)
def test_a_long_run_shows_progress_on_a_terminal_and_can_be_stopped(tool, number, send, before):
    np.lib.format.open_memmap("long.npy", "w+", np.float32, (50_000_000, 1, 4))  # A sparse file.
    screen, terminal = os.openpty()
    arguments = command(tool, *ARGUMENTS[tool], "--data", "long.npy", "--json", "old.json")
    with subprocess.Popen(arguments, stderr=terminal, start_new_session=True) as process:
        shown = b""
        while b" steps" not in shown and select.select([screen], [], [], 30)[0]:
            shown += os.read(screen, 4096)
        getattr(os, send)(process.pid, number)
    wait_until_gone(process.pid)
    while select.select([screen], [], [], 0.1)[0]:
        shown += os.read(screen, 4096)
    os.close(screen), os.close(terminal), os.remove("long.npy")
    assert process.returncode == 128 + number and contents() == before
    assert b" steps" in shown
    assert shown.rpartition(b"\r\x1b[K")[2].strip() == f"qopt-{tool}: interrupted".encode() * (number == signal.SIGINT)


def test_no_descendant_outlives_a_killed_run(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = """if True:
        import os, time
        from qopt.runtime.workers import Workers
        with Workers() as workers:
            workers.run(lambda: (os.write(1, b"."), time.sleep(60)))"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.read(1)
        process.kill()
    wait_until_gone(process.pid)


@both
def test_a_closed_pipe(tool):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(tool, *ARGUMENTS[tool], "--data", "data", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@both
def test_a_full_disk(tool, before):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (256, 256))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = run(tool, *ARGUMENTS[tool], "--data", "data", "--json", "old.json", preexec_fn=limit, env=environment)
    assert result.returncode == 1 and re.fullmatch(r"\S+: error: File too large\n", result.stderr)
    assert contents() == before


@pytest.mark.parametrize(
    ("tool", "extra", "message"),
    [
        ("quantize", "-o link", "also an input"),
        ("quantize", "-o data/0.npy", "also an input"),
        ("quantize", "--json ./float.tflite", "also an input"),
        ("quantize", "--json out.tflite", "two outputs"),
        ("quantize", "-o - --json", "two outputs"),
        ("quantize", "--json nowhere/report.json", "cannot write there"),
        ("compare", "--json other.tflite", "also an input"),
        ("compare", "--html data/0.npy", "also an input"),
        ("compare", "--html a --json a", "two outputs"),
        ("compare", "--html data", "cannot write there"),
    ],
)
def test_a_destination_that_would_lose_something(tool, extra, message, before):
    os.symlink("float.tflite", "link")
    with pytest.raises(QoptError, match=message):
        import_module(f"qopt.tools.{tool}").run([*ARGUMENTS[tool], "--data", "data", *extra.split()])
    os.remove("link")
    assert contents() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda: quantize(MODEL, DATA, "out.tflite"),
        lambda: quantize(MODEL, iter(DATA), "out.tflite"),
        lambda: quantize(MODEL, None, "out.tflite", activations="dynamic"),
        lambda: quantize(MODEL, iter(DATA), "out.tflite", activations="dynamic"),
        lambda: compare(MODEL, MODEL, iter(DATA)),
    ],
)
def test_a_crash_in_the_runtime(call, monkeypatch, before):
    monkeypatch.setattr(engines.LiteRT, "allocate", lambda *_: (faulthandler.disable(), ctypes.string_at(0)))
    with pytest.raises(QoptError, match="the runtime crashed"):
        call()
    assert contents() == before


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_names_and_paths_beyond_ascii(encoding):
    source, output = "modèle 模型.tflite", os.fsdecode(b"latin-\xe9.tflite")
    Path(source).write_bytes(model(paired("entrée", "状態")))
    np.savez("données.npz", **{"entrée": DATA})
    shared = ["--data", "données.npz", "--state", "状態=next", "--json", "résumé.json"]
    options = {"env": os.environ | {"PYTHONIOENCODING": encoding}, "encoding": encoding}
    for result in (
        run("quantize", source, "-o", output, "--effort", "low", *shared, **options),
        run("compare", source, output, *shared, **options),
    ):
        assert (result.returncode, result.stderr) == (0, "")
        assert "状態".encode(encoding, "backslashreplace").decode() in result.stdout
