"""`-flatten-vectors`: ops that do not mind their tensors' shapes work on one long row, with no reshapes between."""

from dataclasses import dataclass, field
from enum import Enum, auto
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator

from qopt.dialects import tfl
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, is_float, static_shape, tensor_type, with_element_type
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl import TflOp, constant_value
from qopt.dialects.traits import Pointwise, trait
from qopt.passes.analysis.layers import only_reshapes
from qopt.passes.analysis.partition import Partition
from qopt.passes.analysis.variables import find_variables
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.devices import integers, slices
from qopt.passes.devices.avoid_forms import suits
from qopt.passes.devices.rewriting import costs, discard, is_cheaper, is_static
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced, is_returned
from qopt.targets import Target, find_target
from qopt.targets.cost import elements
from qopt.targets.workload import dims


class _Kind(Enum):
    RESHAPE = auto()
    ELEMENTWISE = auto()
    LOOK_UP = auto()
    JOIN = auto()
    CUT = auto()
    DENSE = auto()
    READ = auto()
    ASSIGN = auto()


_Region = dict[TflOp, _Kind]


def _may_be_row(value: SSAValue) -> bool:
    """Floats are left alone, so that a model with float ports gains no float op."""
    params = params_of(value.type)
    return params.axis is None if params else not is_float(value.type)


def _kind(op: Operation) -> _Kind | None:
    """How `op` would work on rows, if it can. Reads and assigns are decided a variable at a time."""
    if not (isinstance(op, TflOp) and op.operands and op.results and is_static(op)):
        return None
    size, shape, parts = elements(op.results[0]), dims(op.results[0]), list(map(slices.part_of, op.results))
    if isinstance(op, tfl.FullyConnectedOp):
        return _Kind.DENSE if shape[-1:] == (size,) and _may_be_row(op.results[0]) else None
    if not all(map(_may_be_row, (*op.operands, *op.results))):
        return None
    if all(part and part.cut_axes and part.flat() for part in parts):
        return _Kind.CUT
    # A SPLIT_V into one part is there to make a copy.
    if only_reshapes(op) or (parts[0] and not parts[0].cut_axes and not isinstance(op, tfl.SplitVOp)):
        return _Kind.RESHAPE
    if trait(op, Pointwise) or isinstance(op, tfl.QuantizeOp | tfl.CastOp | tfl.LeakyReluOp | tfl.SquaredDifferenceOp):
        return _Kind.ELEMENTWISE if all(elements(operand) in (1, size) for operand in op.operands) else None
    if isinstance(op, tfl.SoftmaxOp):
        return _Kind.ELEMENTWISE if shape[-1:] == (size,) else None
    if isinstance(op, tfl.ConcatenationOp | tfl.PackOp) and op.option("fused_activation_function") in (None, "NONE"):
        is_outermost = prod(shape[: op.option("axis")]) == 1
        return _Kind.JOIN if is_outermost and len(op.operands) <= integers.MOST_JOINED else None
    return _Kind.LOOK_UP if isinstance(op, tfl.GatherOp) and len(dims(op.params)) == 1 else None


def _rows(op: TflOp, kind: _Kind) -> range:
    """The positions of the operands that become rows."""
    if kind in (_Kind.ELEMENTWISE, _Kind.JOIN):
        return range(len(op.operands))
    if kind in (_Kind.LOOK_UP, _Kind.ASSIGN) or isinstance(op, tfl.SplitOp):
        return range(1, 2)
    return range(0 if kind is _Kind.READ else 1)


def _regions(module: ModuleOp) -> list[_Region]:
    """The largest sets of such ops that values and variables join, each in program order."""
    ops, sets = edit.ops_in(module), Partition[Operation | SSAValue]()
    kinds = {op: kind for op in ops if (kind := _kind(op))}
    for variable in find_variables(module):
        values = [read.results[0] for read in variable.reads] + [assign.operands[1] for assign in variable.assigns]
        shapes = {static_shape(value.type) for value in values}
        if len(shapes) == 1 and all(shapes) and all(map(_may_be_row, values)) and not variable.escapes:
            kinds |= dict.fromkeys(variable.reads, _Kind.READ) | dict.fromkeys(variable.assigns, _Kind.ASSIGN)
            sets.join(*variable.reads, *variable.assigns)
    members = [(op, kinds[op]) for op in ops if isinstance(op, TflOp) and op in kinds]
    for op, kind in members:
        rows = [op.operands[index] for index in _rows(op, kind)]
        sets.join(op, *op.results, *(value for value in rows if constant_value(value) is None))
    regions: dict[int, _Region] = {}
    for op, kind in members:
        regions.setdefault(id(sets[op]), {})[op] = kind
    return list(regions.values())


class _Flattened:
    """A second copy of a region, on rows of one rank. It stands beside the first until it is kept or discarded."""

    def __init__(self, region: _Region, rank: int) -> None:
        self.ops: list[Operation] = []
        self.outside_uses: dict[Use, SSAValue] = {}
        self._ones = (1,) * (rank - 1)
        self._views: dict[SSAValue, dict[tuple[int, ...], SSAValue]] = {}
        """For each old value, the values that hold its elements, by shape."""
        self._returned: set[SSAValue] = set()
        for op, kind in region.items():
            self._rebuild(op, kind)
        for result in (result for op in region for result in op.results):
            for use in edit.uses(result):
                if use.operation not in region:
                    self.outside_uses[use] = self._for_outsider(result, use.operation)

    def _trace(self, anchor: Operation) -> Trace:
        trace = Trace(anchor, UnknownLoc())
        trace.ops = self.ops
        return trace

    def _views_of(self, value: SSAValue) -> dict[tuple[int, ...], SSAValue]:
        return self._views.setdefault(value, {dims(value): value})

    def _view(self, value: SSAValue, shape: tuple[int, ...] | None = None) -> SSAValue:
        """`value` in this shape, or in whichever it has already."""
        views = self._views_of(value)
        source = next(iter(views.values()))
        if shape is None:
            return source
        if shape not in views:
            # Its users may be anywhere, so a reshape goes right after its operand.
            owner = source.owner
            following = owner.first_op if isinstance(owner, Block) else owner.next_op
            views[shape] = integers.reshaped(self._trace(cast(Operation, following))(source), shape).value
        return views[shape]

    def _for_outsider(self, value: SSAValue, user: Operation) -> SSAValue:
        view = self._view(value, dims(value))
        if not user.has_trait(IsTerminator):
            return view
        # Each output must stay a tensor of its own, which some op writes.
        if (
            isinstance(view.owner, Block)
            or constant_value(view) is not None
            or is_returned(view)
            or view in self._returned
        ):
            return self._trace(user)(view).reshape(dims(value)).value
        self._returned.add(view)
        return view

    def _rebuild(self, op: TflOp, kind: _Kind) -> None:
        rows = _rows(op, kind)
        if kind is _Kind.RESHAPE:
            self._views[op.results[0]] = self._views_of(op.operands[rows[0]])
            return
        trace, operands = self._trace(op), []
        for index, value in enumerate(op.operands):
            is_number = kind is _Kind.ELEMENTWISE and not dims(value) and elements(op.results[0]) > 1
            if index not in rows or is_number:
                operands.append(self._view(value, dims(value)))
            else:
                operands.append(self._view(value, None if kind is _Kind.DENSE else (*self._ones, elements(value))))
        for old, new in zip(op.results, self._built(op, kind, list(map(trace, operands))), strict=True):
            self._views[old] = {new.dims: new.value}
            if new.value not in operands:
                cast(Operation, new.value.owner).location = op.location

    def _built(self, op: TflOp, kind: _Kind, operands: list[Traced]) -> list[Traced]:
        trace, sizes = operands[0].trace, list(map(elements, op.results))
        match kind:
            case _Kind.ASSIGN:
                edit.insert_before(
                    op, assign := tfl.AssignVariableOp.build([x.value for x in operands], [], op.location)
                )
                self.ops.append(assign)
                return []
            case _Kind.READ:
                type_ = tensor_type((*self._ones, *sizes), trace(op.results[0]).element)
                return [trace.insert(tfl.ReadVariableOp.build([op.operands[0]], [type_]))]
            case _Kind.JOIN:
                return [trace.concatenate(operands, -1)]
            case _Kind.DENSE:
                return [integers.again(op, operands, (1, *sizes), keep_num_dims=False)]
            case _Kind.CUT:
                row = operands[_rows(op, kind)[0]]
                runs = [cast(range, cast(slices.Part, slices.part_of(result)).flat()) for result in op.results]
                if len(runs) > 1 and all(run.step == 1 for run in runs):
                    return slices.split(row, len(self._ones), sizes)
                return [slices.strided(row, (*map(range, self._ones), run)) for run in runs]
        return [integers.again(op, operands, (*self._ones, *sizes))]


def _flatten(region: _Region, target: Target) -> None:
    before, totals = costs(region, target), {}
    # Any other rank would only add reshapes.
    ranks = {len(dims(value)) for op in region for value in (*op.operands, *op.results)} & {3, 4}
    for rank in sorted({2, *ranks}):
        trial = _Flattened(region, rank)
        if is_cheaper(cost := costs(trial.ops, target), before) and all(suits(op, target) for op in trial.ops):
            totals[rank] = cost.sum()
        discard(trial.ops)
    if totals:
        for use, value in _Flattened(region, min(totals, key=totals.__getitem__)).outside_uses.items():
            edit.set_operand(use.operation, use.index, value)
        discard(list(region))


def _retype_handles(module: ModuleOp) -> None:
    """A handle's type may say what its variable holds."""
    for variable in find_variables(module):
        held = [read.results[0].type for read in variable.reads] + [op.operands[1].type for op in variable.assigns]
        for handle in variable.handles:
            if len(set(held)) == 1 and element_type(handle.type) != ResourceType(()):
                edit.retype(handle, with_element_type(handle.type, ResourceType((held[0],))))
    for function in edit.functions(module):
        edit.update_signature(function)


@dataclass(frozen=True)
class FlattenVectorsPass(ModulePass):
    """Makes connected ops, and the variables between them, work on flat rows, where that costs the target less.

    Elementwise ops, dense layers of one row, and slices and concatenations along the outermost axis do not mind a
    tensor's shape. As rows they need no reshapes between them, and a ring buffer moves in one copy. The values stay
    the same, and so do the shapes of inputs and outputs. Leaves alone floats, and ops with dynamic shapes.
    """

    name = "flatten-vectors"

    target: str = field(default="all", metadata={"help": "The runtime whose costs decide."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for region in _regions(op):
            _flatten(region, find_target(self.target))
        erase_dead_ops(op)
        _retype_handles(op)
