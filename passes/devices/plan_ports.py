"""`-plan-ports`: completes what is demanded of each input and output, from the statistics."""

from dataclasses import dataclass, field
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.passes.devices.ports import find_ends
from qopt.passes.scales.groups import ScaleGroups
from qopt.passes.scales.plan import Plan
from qopt.passes.scales.recorded import take_statistics, write_statistics
from qopt.targets import PortSpec, find_target


@dataclass(frozen=True)
class PlanPortsPass(ModulePass):
    """Fills in the scale and zero point of each `qopt.port` attribute that lacks them, for `-fix-ports`.

    Expects statistics, as from `-calibrate`. An input whose parameters are given gets the range that they span, so that
    the ops after it read its integers as they come. Leaves alone the range of one that must share it with other values.
    """

    name = "plan-ports"

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})
    bits: Literal[8, 16] = field(default=8, metadata={"help": "The width of tensors whose statistics name none."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        specs = {end: spec for end in find_ends(op) if (spec := end.spec) and not spec.is_float}
        if not specs:
            return
        recorded = take_statistics(op)
        groups = ScaleGroups(op, recorded, "integer")
        plan = Plan.from_statistics(groups, find_target(self.target), self.bits, 8)
        for end, spec in specs.items():
            if (group := groups.of.get(end.value)) is None:
                continue
            natural = plan.params(group, spec.storage.bits if spec.storage else plan.bits(group))
            params = spec.params(natural)
            end.set_spec(PortSpec(params.storage.dtype.name, params.scale, params.zero_point))
            is_given = (spec.scale, spec.zero_point) != (None, None)
            if end.is_input and is_given and group.sources == [end.value]:
                low, high = params.bounds
                bounds = {"range": (low, high)} if params.storage.bits == 8 else {"wide_range": (-high, high)}
                recorded |= {value: recorded[value]._replace(**bounds) for value in group.values if value in recorded}
        write_statistics(recorded)
