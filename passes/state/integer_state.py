"""`-integer-state`: state is kept as integers, and the arithmetic stays float."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError
from qopt.numerics.params import QuantParams
from qopt.numerics.ranges import activation_params
from qopt.passes.analysis.graph import real_constant
from qopt.passes.analysis.stores import Store, find_stores
from qopt.passes.quantize import QuantizePass
from qopt.passes.quantize_variables import QuantizeVariablesPass
from qopt.passes.scales.recorded import Range, take_statistics, union
from qopt.passes.state.ends import receive_as, send_as
from qopt.passes.support import edit
from qopt.passes.support.tolerance import Tolerance


@dataclass(frozen=True)
class IntegerStatePass(ModulePass):
    """Gives each variable, state pair and value that a loop carries one integer type, in every signature.

    Expects `quantfork.stats` on what is written to the state, or on its reads, and pairs marked as `-calibrate` marks
    them. New values are rounded once, as they come in. Ops that only move state to its next step, such as the update of
    a cache, work on the integers; all others read it dequantized. Ends with `-quantize-variables` and `-quantize`.
    Drops all statistics. Leaves alone other inputs and outputs, the state of fused ops, and state marked
    `qopt.keep_float`.
    """

    name = "integer-state"
    tolerance = Tolerance(adds_roundings=True, moves_roundings=True)

    bits: Literal[8, 16] = field(default=8, metadata={"help": "The width. At 16, the range is doubled for safety."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ranges = {value: recorded.range for value, recorded in take_statistics(op).items()}
        chosen = []
        for store in find_stores(op):
            constants = [found for value in store.entering if (found := real_constant(value)) is not None]
            known = [ranges[value] for value in (*store.entering, *store.held) if value in ranges]
            if not known and len(constants) < len(store.entering):
                message = f"state '{store.states[0].name}' has no range; add statistics to what is written to it"
                raise QoptError(message, store.entries[0].operation)
            chosen.append((store, self._params(store, union([*known, *((c.min(), c.max()) for c in constants)]))))
        for store, params in chosen:
            _round(store, params)
        for store, params in chosen:
            _retype_ends(store, params)
        for function in edit.functions(op):
            edit.update_signature(function)
        QuantizeVariablesPass().apply(ctx, op)
        QuantizePass().apply(ctx, op)

    def _params(self, store: Store, range_: Range) -> QuantParams:
        if not np.isfinite(range_).all():
            raise QoptError(
                f"state '{store.states[0].name}' holds NaN or infinity, which no integer can; keep it float"
            )
        headroom = 2 if self.bits == 16 else 1
        return activation_params(headroom * float(range_[0]), headroom * float(range_[1]), self.bits)


def _round(store: Store, params: QuantParams) -> None:
    for use in store.entries:
        edit.set_operand(use.operation, use.index, edit.make_pair(edit.value_of(use), params))
    for value in store.held:
        edit.add_pair(value, params)


def _retype_ends(store: Store, params: QuantParams) -> None:
    """Variables are left to `-quantize-variables`."""
    states = [state for state in store.states if state.kind != "variable"]
    for read in (read for state in states for read in state.reads):
        receive_as(read, params)
    for use in (use for state in states for use in state.writes):
        send_as(use, params)
