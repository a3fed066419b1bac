"""TFLite Micro takes each tensor's shape from the file, and computes garbage if the tensor needs another."""

from collections.abc import Iterator

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import element_type, shape_of, tensor_type
from qopt.dialects.tfl import ReshapeOp, ShapeOp, constant_value
from qopt.dialects.traits import ShapedBy, trait
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.flow import find_flows
from qopt.passes.analysis.graph import defined_by
from qopt.passes.cleanup.tidy import erase_dead_ops, is_pure
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.runtime.blanks import tensors_on_blanks
from qopt.runtime.data import Piece
from qopt.runtime.ports import Entry
from qopt.runtime.runner import RuntimeRefusal
from qopt.runtime.workers import Workers

_REMEDY = "which TFLite Micro cannot follow; export the model with static shapes, or use --target litert"


def fix_shapes(module: ModuleOp, workers: Workers) -> bool:
    """Fix every shape at what the declared inputs give, if TFLite Micro needs that. Returns whether it did."""
    ops = edit.ops_in(module)
    dynamic = [value for op in ops for value in defined_by(op) if _is_dynamic(value)]
    if not dynamic:
        return False
    sizes = _computed_from_shapes(ops)
    for op in ops:
        if not sizes.issuperset(_run_time_sizes(op)):
            raise QoptError(f"the shape that {op.name} gives depends on the data, {_REMEDY}", op)

    shapes, values = _dry_run(module, dynamic, sizes, workers)
    is_misdeclared = any(shape != tuple(map(abs, shape_of(value.type) or ())) for value, shape in shapes.items())
    # Its RESHAPE does not look at the shape that it is given. Other kernels want a constant.
    if not is_misdeclared and all(type(op) is ReshapeOp for op in ops if _run_time_sizes(op)):
        return False
    _retype(module, shapes)
    for value, array in values.items():
        edit.replace_uses(value, Trace(value.owner).constant(array).value)  # pyright: ignore[reportArgumentType]
    erase_dead_ops(module)
    return True


def at_declared_shapes(pieces: Iterator[Piece], entries: list[Entry]) -> Iterator[Piece]:
    """Check that the data suits a model whose shapes were fixed."""
    for piece in pieces:
        for port in (port for entry in entries for port in entry.inputs if port.name in piece.stream):
            if (shape := piece.stream[port.name].shape[1:]) != port.shape:
                raise QoptError(f"the data resizes input {port} from {list(port.shape)} to {list(shape)}, {_REMEDY}")
        yield piece


def _is_dynamic(value: SSAValue) -> bool:
    return -1 in (shape_of(value.type) or ())


def _run_time_sizes(op: Operation) -> list[SSAValue]:
    """The operands, other than constants, whose values decide a shape that the types leave open."""
    shaped_by = trait(op, ShapedBy)
    operands = [op.operands[index] for index in shaped_by.operands] if shaped_by else []
    return [value for value in operands if constant_value(value) is None and any(map(_is_dynamic, op.results))]


def _computed_from_shapes(ops: list[Operation]) -> set[SSAValue]:
    found: set[SSAValue] = set()
    for op in ops:
        unknown = [value for value in op.operands if constant_value(value) is None]
        if type(op) is ShapeOp or (unknown and found.issuperset(unknown) and is_pure(type(op))):
            found.update(op.results)
    return found


def _dry_run(
    module: ModuleOp, dynamic: list[SSAValue], sizes: set[SSAValue], workers: Workers
) -> tuple[dict[SSAValue, tuple[int, ...]], dict[SSAValue, np.ndarray]]:
    """The shapes of `dynamic` and the values of `sizes`, as LiteRT finds them for inputs of zeros."""
    export = export_model(module)
    shaped = {value: export.tensors[value] for value in (*dynamic, *sizes) if value in export.tensors}
    valued = {value: place for value, place in shaped.items() if value in sizes}
    try:
        shapes, values = workers.run(tensors_on_blanks, bytes(export), list(shaped.values()), list(valued.values()))
    except RuntimeRefusal:
        raise QoptError(f"the model runs only once its inputs are resized, {_REMEDY}") from None
    return dict(zip(shaped, shapes, strict=True)), dict(zip(valued, values, strict=True))


def _retype(module: ModuleOp, shapes: dict[SSAValue, tuple[int, ...]]) -> None:
    """A value that only receives another may have no tensor of its own, and takes the shape of that one."""
    for use, receivers in find_flows(module).items():
        if shape := shapes.get(edit.value_of(use)):
            shapes = dict.fromkeys(receivers, shape) | shapes
    for value, shape in shapes.items():
        edit.retype(value, tensor_type(shape, element_type(value.type)))
    for function in edit.functions(module):
        edit.update_signature(function)
