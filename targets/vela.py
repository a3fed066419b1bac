"""Compiles a model with Vela, Arm's compiler for Ethos-U, to learn how it will run."""

import csv
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from qopt.dialects.errors import QoptError
from qopt.targets.target import Compiled, Estimate

# CUSTOM is the operator that holds the NPU's commands.
_NOT_ARITHMETIC = frozenset(("CUSTOM", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"))


def _operators(model: bytes) -> set[str]:
    """Vela leaves a file's signatures stale, so the importer would refuse it."""
    from ai_edge_litert import schema_py_generated as schema

    names = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
    codes = schema.ModelT.InitFromPackedBuf(model, 0).operatorCodes or []
    return {names[max(code.builtinCode, code.deprecatedBuiltinCode)] for code in codes}


@dataclass(frozen=True)
class Vela:
    processor: str
    accelerator: str
    system: str
    """A section of the `Arm/vela.ini` that comes with Vela."""

    def __call__(self, model: bytes) -> Compiled:
        if find_spec("ethosu") is None:
            return Compiled(None, ["the model was not compiled with Vela; `pip install ethos-u-vela` adds that check"])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.tflite").write_bytes(model)
            flags = f"--accelerator-config {self.accelerator} --config Arm/vela.ini --system-config {self.system}"
            command = [sys.executable, "-m", "ethosu.vela", "model.tflite", *flags.split(), "--memory-mode=Shared_Sram"]
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if run.returncode:
                said = (run.stderr or run.stdout).strip().rpartition("\n")[2] or f"status {run.returncode}"
                raise QoptError(f"Vela cannot compile the result ({said}); use --target cmsis-nn to run it on the CPU")
            compiled = Path(folder, "output", "model_vela.tflite").read_bytes()
            [report] = csv.DictReader(next(Path(folder, "output").glob("*summary*.csv")).read_text().splitlines())
        before, after = _operators(model), _operators(compiled)
        if "READ_VARIABLE" in before - after and "CALL_ONCE" not in before:
            raise QoptError("this Vela moves variables to the NPU, where they would have no initial value; use 5.2")
        on_cpu = after - _NOT_ARITHMETIC
        notes = [f"Vela leaves {', '.join(sorted(on_cpu))} to the CPU, and does not count those cycles"]
        cycles, sram = round(float(report["cycles_total"])), round(1024 * float(report["sram_memory_used"]))
        estimate = Estimate(f"{self.processor}, by Vela", cycles, "cycles", len(compiled), sram, None)
        return Compiled(estimate, notes if on_cpu else [])
