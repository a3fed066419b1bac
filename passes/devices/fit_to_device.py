"""`-fit-to-device`: the passes of this folder that a finished integer model needs, in order."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.passes.devices.avoid_forms import AvoidFormsPass
from qopt.passes.devices.choose_forms import ChooseFormsPass
from qopt.passes.devices.deinterleave import DeinterleavePass
from qopt.passes.devices.drop_initializer import DropInitializerPass
from qopt.passes.devices.flatten_vectors import FlattenVectorsPass
from qopt.passes.devices.protect_buffers import ProtectBuffersPass
from qopt.passes.devices.unroll_loops import UnrollLoopsPass
from qopt.passes.devices.unroll_lstm import UnrollLstmPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.support.tolerance import Tolerance
from qopt.targets import Form, find_target


@dataclass(frozen=True)
class FitToDevicePass(ModulePass):
    """Makes an integer model, from any quantizer, right on the target's kernels, and then as fast as it can.

    Runs `-unroll-loops` and `-unroll-lstm` if the target wants them, `-avoid-forms`, `-choose-forms`, `-deinterleave`,
    `-flatten-vectors`, `-separate-accesses`, `-protect-buffers`, and `-drop-initializer` if the target wants that. The
    values stay the same but for rounding. For other targets, a fused LSTM has to be unrolled before it is quantized.
    """

    name = "fit-to-device"
    tolerance = Tolerance(moves_roundings=True)

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})
    compact: bool = field(default=False, metadata={"help": "Spend no flash or arena on speed."})

    def passes(self) -> list[ModulePass]:
        target, passes = find_target(self.target), list[ModulePass]()
        if Form.LOOPS in target.avoids or (target.operators is not None and "WHILE" not in target.operators):
            passes.append(UnrollLoopsPass())
        if Form.FUSED_LSTM in target.avoids and target.operators is None and not self.compact:
            passes.append(UnrollLstmPass())
        avoid, choose = AvoidFormsPass(self.target), ChooseFormsPass(self.target, self.compact)
        # Flattening is weighed against the best forms, and what it makes may have better ones in turn.
        passes += [avoid, choose, DeinterleavePass(self.target), FlattenVectorsPass(self.target), choose]
        # New forms may let XNNPACK work in a variable's memory again. The copies that stop it use a recent operator.
        passes += [SeparateAccessesPass(), avoid, ProtectBuffersPass()]
        if Form.NEEDLESS_INITIALIZER in target.avoids:
            passes.append(DropInitializerPass())
        return passes

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes():
            step.apply(ctx, op)
