"""TFLite Micro takes each tensor's shape from the file, and computes garbage if the tensor needs another."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.calibration.running.data import Piece
from qopt.calibration.running.engines import hushed
from qopt.calibration.running.ports import Entry
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import element_type, shape_of, tensor_type
from qopt.dialects.tfl import constant_value
from qopt.dialects.traits import ShapedBy, trait
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.flow import find_flows
from qopt.passes.cleanup.tidy import erase_dead_ops, is_pure
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace

_REMEDY = "which TFLite Micro cannot follow; export the model with static shapes, or use --target litert"


def fit_shapes_to_micro(module: ModuleOp) -> bool:
    """Fix every shape at what the declared inputs give, if TFLite Micro needs that. Returns whether it did."""
    ops = edit.ops_in(module)
    dynamic = [value for op in ops for value in _defined_by(op) if _is_dynamic(value)]
    if not dynamic:
        return False
    sizes = _computed_from_shapes(ops)
    for op in ops:
        if not sizes.issuperset(_run_time_sizes(op)):
            raise QoptError(f"the shape that {op.name} gives depends on the data, {_REMEDY}", op)

    shapes, values = _dry_run(module, dynamic, sizes)
    is_misdeclared = any(shape != tuple(map(abs, shape_of(value.type) or ())) for value, shape in shapes.items())
    # Its RESHAPE does not look at the shape that it is given. Other kernels want a constant.
    if not is_misdeclared and all(op.name == "tfl.reshape" for op in ops if _run_time_sizes(op)):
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


def _defined_by(op: Operation) -> list[SSAValue]:
    return [*op.results, *(argument for region in op.regions for block in region.blocks for argument in block.args)]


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
        if op.name == "tfl.shape" or (unknown and found.issuperset(unknown) and is_pure(type(op))):
            found.update(op.results)
    return found


def _dry_run(
    module: ModuleOp, dynamic: list[SSAValue], sizes: set[SSAValue]
) -> tuple[dict[SSAValue, tuple[int, ...]], dict[SSAValue, np.ndarray]]:
    """The shapes of `dynamic` and the values of `sizes`, as LiteRT finds them for inputs of zeros."""
    export = export_model(module)
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        with hushed():
            interpreter = Interpreter(
                model_content=bytes(export),
                experimental_op_resolver_type=kernels,
                experimental_preserve_all_tensors=True,
            )
            _invoke_on_zeros(interpreter)
    except (RuntimeError, ValueError):
        raise QoptError(f"the model runs only once its inputs are resized, {_REMEDY}") from None
    places = {value: export.tensors[value][::-1] for value in (*dynamic, *sizes) if value in export.tensors}
    native: Any = interpreter._interpreter  # Only this tells the shape of a tensor that holds no data.
    shapes = {value: tuple(native.TensorSize(*place).tolist()) for value, place in places.items()}
    return shapes, {value: interpreter.get_tensor(*place) for value, place in places.items() if value in sizes}


def _invoke_on_zeros(interpreter: Interpreter) -> None:
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], np.zeros(port["shape"], port["dtype"]))
    interpreter.invoke()
    for key in interpreter.get_signature_list():
        runner = interpreter.get_signature_runner(key)
        runner(**{name: np.zeros(port["shape"], port["dtype"]) for name, port in runner.get_input_details().items()})


def _retype(module: ModuleOp, shapes: dict[SSAValue, tuple[int, ...]]) -> None:
    """A value that only receives another may have no tensor of its own, and takes the shape of that one."""
    for use, receivers in find_flows(module).items():
        if shape := shapes.get(edit.value_of(use)):
            shapes = dict.fromkeys(receivers, shape) | shapes
    for value, shape in shapes.items():
        edit.retype(value, tensor_type(shape, element_type(value.type)))
    for function in edit.functions(module):
        edit.update_signature(function)
