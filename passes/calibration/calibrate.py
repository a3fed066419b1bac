"""`-calibrate`: runs the model on data, and records each tensor's range."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError, emit
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.calibration.observing import observe
from qopt.passes.calibration.taps import ranges_of
from qopt.passes.scales.recorded import Recorded, write_statistics
from qopt.passes.spectral.fuse_functions import FuseFunctionsPass
from qopt.runtime.objective import Objective
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.targets import find_target


def _pairs(items: tuple[str, ...], noun: str, form: str) -> dict[str, str]:
    if malformed := [item for item in items if "=" not in item]:
        raise QoptError(f"{noun} '{malformed[0]}' needs the form {form}")
    return dict(item.rsplit("=", 1) for item in items)


@dataclass(frozen=True)
class CalibratePass(ModulePass):
    """Runs a float model on data, with its state carried along, and puts `quantfork.stats` on every activation.

    Expects a module that LiteRT can run. Since each tensor of the integer model needs a range, it first rewrites the
    ops that the target has no kernel for, as `-expand-for-integer` does, and gives every variable an initial value.
    Inputs and outputs that are state get the attribute `qopt.state`. Ranges are minima and maxima, which also cover
    state that grows on a long stream, and leave out attention masks. Data that cannot calibrate the model is an error.
    """

    name = "calibrate"

    data: str = field(default="", metadata={"help": "A .npz or .npy file, or a folder of them, as for qopt-quantize."})
    state: tuple[str, ...] = field(default=(), metadata={"help": "IN=OUT,... for inputs that an output feeds."})
    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})
    widths: tuple[int, ...] = field(default=(8,), metadata={"help": "The activation widths that must have kernels."})
    keep_float: str = field(default="", metadata={"help": "Leave float the ops and variables that this regex names."})
    allow_float: bool = field(default=False, metadata={"help": "Leave float any op that has no integer form."})
    ports: tuple[str, ...] = field(default=(), metadata={"help": "NAME=TYPE:SCALE:ZERO_POINT,... for -fix-ports."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not self.data:
            raise QoptError("-calibrate needs data; write -calibrate=data=FILE.npz")
        target, state = find_target(self.target), _pairs(self.state, "state", "IN=OUT")
        ports = _pairs(self.ports, "port", "NAME=TYPE:SCALE:ZERO_POINT")
        with Workers() as workers:
            calibration = Calibration(op, self.data, state, target, Objective(), workers, Progress(), ports)
            calibration.expand(op, self.widths, self.keep_float, self.allow_float)
            FuseFunctionsPass(self.target, self.widths).apply(ctx, op)
            statistics = observe(calibration, op, self.widths)
        write_statistics({value: Recorded(range_) for value, range_ in ranges_of(op, statistics).items()})
        for note in calibration.notes:
            emit("remark", note)
