"""One form of the float model, with all that a search knows about it."""

from xdsl.dialects.builtin import ModuleOp

from qopt.passes.calibration.taps import Observations, ranges_of
from qopt.passes.restructure.carry_remainders import remainder_terms
from qopt.passes.scales.groups import Group, ScaleGroups
from qopt.passes.scales.plan import Plan
from qopt.passes.scales.recorded import Recorded, span
from qopt.search import ties
from qopt.search.config import SearchConfig
from qopt.search.options import Options
from qopt.search.pins import pinned_widths


class Variant:
    def __init__(self, module: ModuleOp, statistics: Observations, options: Options, config: SearchConfig) -> None:
        self.module, self.statistics, self.options, self.config = module, statistics, options, config
        self.sums = ties.find_sums(module) if config.uses("merge") else []
        tied = list(ties.merged_inputs(self.sums))
        if config.uses("align"):
            tied += ties.gated_updates(module, statistics, config.grid_slack)
            tied += ties.magnitudes(module) if 16 in options.widths else []
        if "unpack" in options.without:
            tied += ties.packed_tensors(module)
        tied += remainder_terms(module)
        recorded = {value: Recorded(range_) for value, range_ in ranges_of(module, statistics).items()}
        self.groups = ScaleGroups(module, recorded, options.io or options.device.io, tied)

        # A merged layer is one op, so its parts have one width.
        for total in self.sums:
            ops = [total.add, *(layer.op for layer in total.layers)]
            for group in {group for op in ops for group in self.groups.touched_by(op)}:
                group.ops += [op for op in ops if op not in group.ops]
        self.partial_sums = {self.groups.of[layer.result]: total for total in self.sums for layer in total.layers}

    def first_plan(self) -> Plan:
        """Minimum and maximum, at the widths that the options dictate."""
        options, pinned = self.options, pinned_widths(self.groups, self.options.pin)
        narrow = frozenset(group for group, bits in pinned.items() if bits == 8)
        plan = Plan(self.groups, options.device, 4 if options.weights == "int4" else 8, narrow=narrow)
        return plan.widened(self.groups.all if options.activations == "int16" else pinned)

    def is_free(self, group: Group, bits: int) -> bool:
        """Whether the group's range is there to be chosen."""
        is_derived = bits == 8 and (group.image or group.trained or group in self.partial_sums)
        return not (group.fixed or is_derived) and span(group.observed) > 0
