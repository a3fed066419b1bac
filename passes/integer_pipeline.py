"""`-integer-pipeline`: from a calibrated float model to an integer one."""

from dataclasses import dataclass, field
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.dialects.tfl.interface import PortType
from qopt.passes.devices.fit_to_device import FitToDevicePass
from qopt.passes.devices.fix_ports import FixPortsPass
from qopt.passes.devices.plan_ports import PlanPortsPass
from qopt.passes.legalize.lower_to_levels import LowerToLevelsPass
from qopt.passes.legalize.lower_to_lookup import LowerToLookupPass
from qopt.passes.post_quantize import PostQuantizePass
from qopt.passes.prepare_quantize import PrepareQuantizePass
from qopt.passes.quantize import QuantizePass
from qopt.passes.quantize_variables import QuantizeVariablesPass
from qopt.passes.scales.merge_layers import MergeLayersPass
from qopt.passes.state.quantize_boundaries import QuantizeBoundariesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.passes.support.tolerance import Tolerance
from qopt.targets import find_target


@dataclass(frozen=True)
class IntegerPipelinePass(ModulePass):
    """Makes a calibrated model integer, state included. It is all that `qopt-quantize` does after its search.

    Expects what `-calibrate` gives for the same target. Runs `-plan-ports`, `-prepare-quantize` with that target,
    `-merge-layers`, `-quantize-variables`, `-quantize-boundaries`, `-lower-to-levels`, `-lower-to-lookup`,
    `-quantize=integer-only`, `-post-quantize`, `-fix-ports`, `-separate-accesses` and `-fit-to-device`.
    """

    name = "integer-pipeline"

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})
    bits: Literal[8, 16] = field(default=8, metadata={"help": "The width of tensors whose statistics name none."})
    weight_bits: Literal[8, 4] = field(default=8, metadata={"help": "The width of the weights of 8-bit layers."})
    io: PortType | None = field(default=None, metadata={"help": "The type of inputs and outputs, if not the target's."})
    state_as_variables: bool = field(default=False, metadata={"help": "First move state pairs into variables."})
    compact: bool = field(default=False, metadata={"help": "Spend no flash or arena on speed."})

    def passes(self) -> list[ModulePass]:
        return [*self.quantizing_passes(), *FitToDevicePass(self.target, self.compact).passes()]

    def quantizing_passes(self) -> list[ModulePass]:
        """Those that decide the model's values."""
        target = find_target(self.target)
        target.check_weight_bits(self.weight_bits)
        io = self.io or target.io
        first = [StateAsVariablesPass()] if self.state_as_variables else []
        return [
            *first,
            PlanPortsPass(self.target, self.bits),
            PrepareQuantizePass(
                target=self.target, activation_number_of_bits=self.bits, weight_number_of_bits=self.weight_bits, io=io
            ),
            MergeLayersPass(),
            QuantizeVariablesPass(),
            QuantizeBoundariesPass(entries=io != "float32"),
            LowerToLevelsPass(),
            LowerToLookupPass(self.target),
            QuantizePass(integer_only=True),
            PostQuantizePass(emit_quant_adaptor_ops=True),
            FixPortsPass(),
            SeparateAccessesPass(),
        ]

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(moves_roundings=True, adds_roundings=True, constant_bits=self.weight_bits)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes():
            step.apply(ctx, op)
