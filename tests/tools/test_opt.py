"""The `qopt` command: in this process where that is enough, and as a process where its ending is at stake."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from qopt.passes.registry import built_in_names, built_in_passes
from qopt.tools import console, opt

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "streaming.mlir")
COMMAND = [sys.executable, "-m", "qopt.tools.opt"]
PLUGIN = """\
from dataclasses import dataclass, field
from typing import Literal

from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

from qopt.dialects.errors import emit


@dataclass(frozen=True)
class Stamp(ModulePass):
    \"""Write the options on the module.\"""

    name = "stamp"
    count: int = field(default=1, metadata={"help": "How many"})
    loud: bool = False
    words: tuple[str, ...] = ()
    mode: Literal["plain", "warn", "crash", "break"] = "plain"
    limit: float | None = None

    def apply(self, ctx, op):
        earlier = op.attributes.get("my.stamp", StringAttr("")).data
        op.attributes["my.stamp"] = StringAttr(f"{earlier}<{self.count} {self.loud} {self.words} {self.limit}>")
        if self.mode == "warn":
            emit("warning", "stamped", op.ops.first)
        if self.mode == "break":
            op.ops.first.body.block.last_op.detach()
        assert self.mode != "crash", "as asked"
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and devices")


@pytest.fixture
def qopt(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder but for `stamp.py`, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QOPT_TRACEBACK", raising=False)
    Path("stamp.py").write_text(PLUGIN)
    return lambda *arguments: (console.status_of("qopt", lambda: opt.run(list(arguments))), *capsys.readouterr())


def test_passes_run_in_flag_order_with_their_options(qopt):
    pipeline = "--pass-pipeline=builtin.module(func.func(stamp{count=3 words={c d}}), tfl-cse)"
    _, out, _ = qopt("-stamp=count=2 loud words=a,b", EXAMPLE, pipeline, "--stamp=limit=0.5", "--load", "stamp.py")
    assert "<2 True ('a', 'b') None><3 False ('c d',) None><1 False () 0.5>" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-quantise-variables"], "unknown pass or flag '-quantise-variables'; did you mean '-quantize-variables'?"),
        (["-verify-eachh"], "did you mean '-verify-each'?"),
        (["-registry"], "unknown pass or flag '-registry'"),
        (["-stamp=cuont=1"], "pass 'stamp' has no option 'cuont'; did you mean 'count'?"),
        (["-cse=fast"], "has no option 'fast'; it takes none"),
        (["-stamp=count=x"], "option 'count' of pass 'stamp' takes an integer, not 'x'"),
        (["-stamp=loud=maybe"], "takes true or false, not 'maybe'"),
        (["-stamp=mode=x"], "takes one of plain, warn, crash, break"),
        (["-stamp=words='a"], "cannot read the options of pass 'stamp'"),
        (["--pass-pipeline=cse,,cse"], "cannot read the pipeline"),
        (["--pass-pipeline=cse)"], "cannot read the pipeline"),
        (["--pass-pipeline=any(cse"], "lacks a closing ')'"),
        (["--pass-pipeline=cse(a=1)"], "options go in braces"),
        (["--pass-pipeline=csee"], "unknown pass 'csee'; did you mean 'cse'?"),
        (["-verify-each=2"], "-verify-each takes true or false"),
        (["-o"], "-o needs a value"),
        (["second.mlir"], "expected one input"),
        (["-o", "missing/out.mlir"], "missing/out.mlir: error: No such file or directory"),
        (["--load", "missing.py"], "missing.py: error: No such file or directory"),
        (["--load", "stamp.py"], "stamp.py: error: there is already a pass called 'stamp'"),
        (["-stamp=mode=crash"], "stamp.py:28: error: pass 'stamp' failed: AssertionError: as asked"),
        (["-stamp=mode=break", "-cse", "-verify-each"], "(after pass 'stamp')"),
        (["-stamp=mode=break", "-cse"], "-verify-each finds the one at fault"),
    ],
)
def test_each_mistake_gets_one_line(qopt, arguments, message):
    status, out, err = qopt(EXAMPLE, "--load=stamp.py", *arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_a_broken_python_file_is_reported_at_its_line(qopt):
    Path("broken.py").write_text("\nimport no_such_module\n")
    assert qopt("--load", "broken.py")[2].startswith("broken.py:2: error: ModuleNotFoundError")


def test_an_error_is_placed_in_its_part_and_leaves_the_output_alone(qopt):
    Path("in.mlir").write_text('module {}\n// -----\n\n  "tfl.nope"() : () -> ()\n')
    Path("out.mlir").write_text("old")
    status, _, err = qopt("in.mlir", "-split-input-file", "-o", "out.mlir")
    assert (status, Path("out.mlir").read_text()) == (1, "old")
    assert err.startswith("in.mlir:4:3: error: unknown operation 'tfl.nope'")


def test_parts_are_separate_modules(qopt):
    Path("in.mlir").write_bytes(b"func.func private @f()\r\n// -----\r\nfunc.func private @f()\r\n")
    module = "module {\n  func.func private @f()\n}\n"
    assert qopt("in.mlir", "-split-input-file") == (0, f"{module}\n// -----\n{module}", "")
    assert "a model holds one module" in qopt("in.mlir", "-split-input-file", "-o", "out.tflite")[2]


@pytest.mark.parametrize(
    ("comment", "complaint"),
    [
        ("expected-warning @below {{stamp}}", ""),
        ("expected-warning-re @+1 {{st{{a.*}}ed}}", ""),
        ("", "in.mlir:2:1: error: unexpected warning: stamped"),
        ("expected-warning {{stamped}}", 'in.mlir:1:4: error: expected warning "stamped" was not produced'),
        ("expected-error @+1 {{stamped}}", 'expected error "stamped" was not produced'),
        ("expected-error-re {{{{(}}}}", "invalid regular expression"),
    ],
)
def test_verify_diagnostics(qopt, comment, complaint):
    Path("in.mlir").write_text(f"// {comment}\nfunc.func private @f()\n")
    status, _, err = qopt("in.mlir", "--load=stamp.py", "-stamp=mode=warn", "-verify-diagnostics")
    assert (status, complaint in err, bool(err)) == (bool(complaint), True, bool(complaint))


def test_dumps_and_times_go_to_standard_error(qopt):
    _, out, err = qopt(EXAMPLE, "-cse", "-canonicalize", "-mlir-print-ir-after-all", "-mlir-timing")
    assert f"// -----// IR Dump After CanonicalizePass (canonicalize) //----- //\n{out}" in err
    assert all(word in err for word in ("After CsePass", "Total Execution Time", "Parser", "2. canonicalize"))


def test_help_lists_every_pass_and_option(qopt):
    status, out, _ = qopt("--load", "stamp.py", "--help")
    assert status == 0
    assert all(f"\n  -{name}" in out for name in ["stamp", "split-input-file", *built_in_names()])
    assert "How many [an integer; default 1]" in out


def test_each_module_in_passes_holds_the_pass_of_its_name():
    assert list(built_in_passes()) == built_in_names()


def test_a_model_keeps_its_tensor_names_through_a_text_file(qopt):
    Path("in.mlir").write_text(
        'func.func @main(%x: tensor<f32>) -> tensor<f32> {\n%0 = "tfl.abs"(%x) : (tensor<f32>) -> tensor<f32> '
        'loc("magnitude")\n%1 = "tfl.neg"(%0) : (tensor<f32>) -> tensor<f32>\nreturn %1 : tensor<f32>\n}'
    )
    assert qopt("in.mlir", "-o", "model.tflite")[0] == 0
    shutil.move("model.tflite", "model.bin")
    assert qopt("model.bin", "-o", "out.mlir")[0] == 0
    assert 'loc("magnitude")' in Path("out.mlir").read_text()


def test_a_package_registers_a_pass_by_entry_point(tmp_path):
    (tmp_path / "stamp.py").write_text(PLUGIN)
    (info := tmp_path / "stamp-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: stamp\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[qopt.passes]\nstamp = stamp:Stamp\nlost = stamp:Lost\n")
    options = {"input": "", "cwd": tmp_path, "capture_output": True, "text": True}
    assert "my.stamp" in subprocess.run([*COMMAND, "-stamp"], **options).stdout
    assert "cannot load the pass 'lost'" in subprocess.run([*COMMAND, "-lost"], **options).stderr


def test_xdsl_opt_finds_the_dialects_and_passes():
    passes = "prepare-quantize{quantize-signed=true},tfl-quantize,post-quantize,quantize-variables,tfl-cse"
    command = [Path(sysconfig.get_path("scripts"), "xdsl-opt"), EXAMPLE, "-p", passes]
    run = subprocess.run(command, capture_output=True, text=True)
    assert "!tf_type.resource<tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>>" in run.stdout, run.stderr
    assert run.stdout.count("tfl.pseudo_qconst") == 2


def test_a_run_imports_only_what_it_uses():
    script = f"import sys; from qopt.tools.opt import run; run([{EXAMPLE!r}, '-cse']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"qopt.passes.quantize", "qopt.runtime", "importlib.metadata"}


@posix
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, EXAMPLE], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


@posix
@pytest.mark.parametrize(("descriptor", "arguments", "name"), [(0, [], "<stdin>"), (1, [EXAMPLE], "<stdout>")])
def test_a_closed_standard_stream_is_named(descriptor, arguments, name):
    command = [*COMMAND, *arguments]
    run = subprocess.run(command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: os.close(descriptor))
    assert (run.returncode, run.stderr) == (1, f"{name}: error: this stream is closed; name a file instead\n")


@posix
def test_a_write_that_the_system_refuses_keeps_the_input_that_it_would_replace(tmp_path):
    import resource

    path = Path(shutil.copy(EXAMPLE, tmp_path))
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    run = subprocess.run([sys.executable, "-B", *COMMAND[1:], path, "-o", path], capture_output=True, **limit)
    assert (run.returncode, run.stderr.decode()) == (1, f"{path}: error: File too large\n")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [Path(EXAMPLE).read_bytes()]


@posix
def test_dev_stdout_appends_to_where_the_shell_points_it(tmp_path):
    (path := tmp_path / "log").write_text("earlier\n")
    with path.open("a") as log:
        subprocess.run([*COMMAND, "-o", "/dev/stdout"], input=b"", stdout=log, check=True)
    assert path.read_text() == "earlier\nmodule {\n}\n"


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_prints_no_traceback(tmp_path, number):
    (tmp_path / "stop.py").write_text(f"import os, time\nos.kill(os.getpid(), {int(number)})\ntime.sleep(10)\n")
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    run = subprocess.run([*COMMAND, "--load", tmp_path / "stop.py"], capture_output=True, text=True, **restore)
    assert (run.returncode, run.stderr) == (128 + number, "qopt: interrupted\n" * (number == signal.SIGINT))


@pytest.mark.parametrize("name", ["model.h", "model.CC", "model.onnx", "model.bin"])
def test_a_name_that_promises_another_format_is_refused(qopt, name):
    status, _, err = qopt(EXAMPLE, "-o", name)
    assert (status, "end the name with .tflite" in err, Path(name).exists()) == (1, True, False)


def test_a_plug_in_keeps_its_buffered_files_and_exit_hooks(tmp_path):
    (tmp_path / "log.py").write_text(
        "import atexit\natexit.register(print, 'hook')\nlog = open('log.txt', 'w')\nlog.write('buffered')\n"
    )
    command = [*COMMAND, EXAMPLE, "--load=log.py", "-o", "out.mlir"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "hook\n"
    assert (tmp_path / "log.txt").read_text() == "buffered"
