"""Each op, at both widths, on the kernels of each target."""

import numpy as np
import pytest
from graphs import run
from op_cases import CASES

from qopt.dialects.tfl import catalog, op_class
from qopt.dialects.traits import Kernels

ONLY_LITERT = {"matrix_set_diag", "topk_v2"}
GAINS = np.float32([-9, 0, 9, 0.01] * 2)


def kernels(name):
    return op_class(f"tfl.{name}").get_trait(Kernels) if f"tfl.{name}" in catalog.SPECS else None


def settings(name):
    """A narrower target is worth a run of its own where it has a kernel that the other lacks."""
    row = kernels(name.split()[0]) or Kernels()
    for bits in (8, 16):
        if name not in ONLY_LITERT:
            yield name, bits, "all"
        if (bits in row.litert) != (bits in row.micro):
            yield name, bits, "litert" if bits in row.litert else "micro"


@pytest.mark.parametrize(("name", "bits", "target"), [setting for name in CASES for setting in settings(name)])
def test_op(name, bits, target):
    compute, steps, floors = CASES[name]
    inputs = {f"x{index}": x for index, x in enumerate(steps)}
    found = run(compute, inputs, activations=f"int{bits}", target=target, target_sqnr=-100)
    notes = " ".join(found.summary.notes)
    assert found.sqnr() >= floors[bits == 16 and "stayed int8" not in notes]
    if (row := kernels(name)) and bits in getattr(row, target.replace("all", "micro")):
        assert "stayed" not in notes

    # No kernel may fail on data that is far larger, all zero, or of the other sign.
    found.sqnr({key: (x.T * GAINS[:, None]).T if x.dtype.kind == "f" else x for key, x in inputs.items()})


def test_every_kernel_has_a_case():
    names = {name.removeprefix("tfl.") for name in catalog.SPECS}
    assert {name for name in names if kernels(name)} <= CASES.keys()
