"""`-verify-semantics` catches wrong passes, and passes the built-in ones."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from random_graphs import Graph

from qopt.tools import console, opt

ROOT = Path(__file__).parents[2]
EXAMPLE = str(ROOT / "examples" / "streaming.mlir")
SIX_PASSES = [
    "-prepare-quantize=quantize-signed post-training-quantize",
    *["-quantize", "-post-quantize", "-quantize-variables", "-quantize", "-post-quantize"],
]
PLUGIN = """\
from dataclasses import dataclass

from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.tolerance import Tolerance


@dataclass(frozen=True)
class Meddle(ModulePass):
    name = "meddle"
    gain: float = 1.0
    bits: int = 0
    moves: bool = False
    adds: bool = False

    @property
    def tolerance(self):
        return Tolerance(self.moves, self.adds)

    def apply(self, ctx, op):
        [assign] = [inner for inner in op.walk() if isinstance(inner, tfl.AssignVariableOp)]
        value = Trace(assign)(assign.value) * self.gain
        if self.bits:
            value = value.rounded(QuantParams(Storage.of(self.bits), (8 / 2**self.bits,), (0,)))
        edit.set_operand(assign, 1, value.value)
"""


@pytest.fixture
def qopt(capfd, tmp_path, monkeypatch):
    """Runs the command with the flag, and gives its status and errors."""
    monkeypatch.chdir(tmp_path)
    Path("meddle.py").write_text(PLUGIN)

    def run(*arguments):
        arguments = ["-verify-semantics", "--load=meddle.py", "-o", "out.mlir", *arguments]
        return console.status_of("qopt", lambda: opt.run(arguments)), capfd.readouterr().err

    return run


def test_the_first_wrong_pass_output_and_step_are_named(qopt):
    status, errors = qopt(EXAMPLE, "-cse", "-meddle=gain=1.001", "-canonicalize")
    assert status == 1 and not Path("out.mlir").exists()
    assert re.search("pass 'meddle' changed the meaning of @main: output 'output0' .* at step 1 of sequence 0", errors)


@pytest.mark.parametrize(
    ("passes", "status"),
    [
        (["-meddle"], 0),
        (["-meddle=bits=8"], 1),
        (["-meddle=bits=8 moves"], 1),
        (["-meddle=bits=3 adds"], 0),
        (["-meddle=bits=3 gain=1.001 adds"], 1),
        (["-meddle=bits=8 adds", "-meddle=bits=7 moves"], 0),
        (["-meddle=bits=8 adds", "-meddle=bits=3 moves"], 1),
    ],
)
def test_a_pass_is_held_to_its_own_tolerance(qopt, passes, status):
    assert qopt(EXAMPLE, *passes)[0] == status


def test_given_data_is_used(qopt):
    np.save("quiet.npy", np.zeros((4, 1, 2)))
    assert qopt(EXAMPLE, "-meddle=gain=2", "-verify-semantics=data=quiet.npy") == (0, "")
    assert "missing.npy" in qopt(EXAMPLE, "-meddle", "-verify-semantics=data=missing.npy")[1]
    assert "takes data=PATH" in qopt(EXAMPLE, "-verify-semantics=date=quiet.npy")[1]


def test_what_cannot_run_gets_one_warning(qopt):
    Path("in.mlir").write_text(Path(EXAMPLE).read_text().replace("  return", '"my.op"() : () -> ()\nreturn'))
    status, errors = qopt("in.mlir", "-meddle", "-meddle")
    assert (status, errors.count("warning: -verify-semantics cannot check @main")) == (0, 1)


@pytest.mark.parametrize("seed", range(4))
def test_built_in_passes_on_random_programs(qopt, seed):
    Path("in.mlir").write_text(Graph(seed).text)
    status, errors = qopt("in.mlir", "-canonicalize", "-fold-into-layers", "-expand-for-integer", *SIX_PASSES)
    assert status == 0 and "cannot check" not in errors, errors


def first_command(file):
    """The first `qopt` command of a lit file that substitutes only its name. LiteRT's names keep its faults."""
    commands = re.findall(r"(?m)^// RUN: qopt %s ([^|%\n\\]*)(?:\||$)", file.read_text())
    return next((command for command in commands if "tfl-" not in command), None)


@pytest.mark.parametrize(
    "file", sorted(filter(first_command, ROOT.glob("tests/lit/passes/*.mlir"))), ids=lambda f: f.stem
)
def test_built_in_passes_on_the_lit_suite(qopt, file):
    arguments = [word for word in shlex.split(first_command(file)) if word not in ("2>&1", "-verify-diagnostics")]
    _, errors = qopt(str(file), *arguments)
    assert "changed the meaning" not in errors and "internal error" not in errors
