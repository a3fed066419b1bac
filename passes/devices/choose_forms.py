"""`-choose-forms`: each op in the form that costs the target least."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import Pointwise, trait
from qopt.passes.devices import elementwise, layers, reductions, slices
from qopt.passes.devices.avoid_forms import suits
from qopt.passes.devices.rewriting import Rule, is_static, replace_if_cheaper
from qopt.passes.support import edit
from qopt.passes.support.tolerance import Tolerance
from qopt.targets import find_target

_Rules = dict[str, tuple[Rule, ...]]

_SMALL: _Rules = {
    "conv_2d": (layers.convolution_as_dense, layers.with_narrow_bias),
    "fully_connected": (layers.dense_of_matrix,),
    "concatenation": (layers.merged_depthwise,),
    "quantize": (elementwise.without_requantize, elementwise.as_product_with_one),
    "slice strided_slice split split_v unpack": (slices.as_strided_slices, slices.as_flat_slices, slices.as_gathers),
    "pack": (slices.as_concatenation,),
}
"""Forms that take no more flash or arena to speak of."""

_LARGE: _Rules = {
    "conv_2d": (layers.paired_pixels,),
    "fully_connected": (layers.dense_as_convolution,),
    "transpose_conv": (layers.transpose_conv_by_phases,),
    "mean": (reductions.mean_as_pool, reductions.as_layer, reductions.in_columns),
    "sum": (reductions.as_layer, reductions.in_columns),
    "add sub mul maximum minimum": (elementwise.without_broadcast,),
    "sub": (elementwise.sub_as_add,),
    "quantize relu relu6": (elementwise.as_product,),
    "quantize": (elementwise.as_table,),
    "softmax": (elementwise.softmax_at_16_bits,),
}


@dataclass(frozen=True)
class ChooseFormsPass(ModulePass):
    """Gives each op the form that is cheapest by the target's costs, if that is slower on none of its processors.

    Expects a finished integer model. An int8 function may become a table, a convolution with one window a dense layer,
    a mean a pool or a layer, a subtraction a sum, a short int8 softmax an int16 one, and a broadcast constant a whole
    one. A transposed convolution may become a plain one, and depthwise filters over parts of one tensor may merge. The
    values stay the same but for rounding. Uses no form that the target avoids.
    """

    name = "choose-forms"
    tolerance = Tolerance(moves_roundings=True)

    target: str = field(default="all", metadata={"help": "The runtime whose costs decide."})
    compact: bool = field(default=False, metadata={"help": "Spend no flash or arena on speed."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = find_target(self.target)
        by_name: dict[str, list[Rule]] = {}
        for names, listed in [*_SMALL.items()] if self.compact else [*_SMALL.items(), *_LARGE.items()]:
            for name in names.split():
                by_name.setdefault(f"tfl.{name}", []).extend(listed)
        for inner in edit.ops_in(op):
            if inner.parent is None or not isinstance(inner, TflOp) or edit.KEEP_FLOAT in inner.attributes:
                continue
            rules = list(by_name.get(inner.name, ()))
            if trait(inner, Pointwise) and not self.compact:
                rules.append(elementwise.as_table)
            if rules and is_static(inner):
                replace_if_cheaper(inner, rules, target, lambda new: suits(new, target))
