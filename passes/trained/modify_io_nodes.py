"""`-modify-io-nodes`: the types in which a model takes and gives its tensors."""

from dataclasses import dataclass, field
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tfl import QuantizeOp
from qopt.numerics.params import Storage
from qopt.passes.analysis.flow import called_functions, function_name
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.support import edit

PortType = Literal["float32", "int8", "uint8", "int16"]
_STORAGES = {"int8": Storage.of(8), "uint8": Storage.of(8, signed=False), "int16": Storage.of(16)}


def _port_type(inner: SSAValue, wanted: PortType, conversion: Operation) -> Attribute:
    """The type that holds the same values as `inner`, in the wanted storage."""
    params, storage = params_of(inner.type), _STORAGES[wanted]
    if params is None or params.storage.bits != storage.bits:
        raise QoptError(f"a port of {inner.type} cannot be {wanted}; ask for a type of its width", conversion)
    shift = storage.min - Storage.of(storage.bits, params.storage.signed).min
    shifted = storage._replace(min=params.storage.min + shift, max=params.storage.max + shift)
    zero_points = [zero_point + shift for zero_point in params.zero_points]
    return quantized_type(inner.type, params._replace(storage=shifted, zero_points=zero_points))


def _modify_inputs(function: Operation, wanted: PortType) -> None:
    for argument in edit.entry_block(function).args:
        if isinstance(quantize := edit.sole_user(argument), QuantizeOp):
            edit.retype(argument, _port_type(quantize.output, wanted, quantize))
            if argument.type == quantize.output.type:
                edit.replace(quantize, argument)


def _modify_outputs(end: Operation, wanted: PortType) -> None:
    for index, value in enumerate(end.operands):
        if (dequantize := edit.producer(value)) and (port := quantized_source(value)):
            type_ = _port_type(port, wanted, dequantize)
            if type_ != port.type:
                edit.insert_before(end, requantize := QuantizeOp.of(port, type_, dequantize.location))
                port = requantize.output
            edit.set_operand(end, index, port)
            if edit.is_unused(dequantize):
                edit.erase(dequantize)


@dataclass(frozen=True)
class ModifyIoNodesPass(ModulePass):
    """Gives integer types to the inputs that are only quantized, and to the outputs that are dequantized.

    Covers `@main` and each function with `tf.entry_function`, unless another calls it. Between int8 and uint8 a
    requantize stays; another width is an error. Leaves alone every other input and output.
    """

    name = "modify-io-nodes"

    input_type: PortType = field(default="float32", metadata={"help": "The type of inputs."})
    output_type: PortType = field(default="float32", metadata={"help": "The type of outputs."})
    test_io_types: tuple[PortType, ...] = field(default=(), metadata={"help": "Both at once, as LiteRT takes them."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        types = self.test_io_types or (self.input_type, self.output_type)
        if len(types) != 2:
            raise QoptError(f"option test-io-types of -{self.name} takes two types, such as int8,float32")
        called = called_functions(op)
        for function in edit.functions(op):
            name, end = function_name(function), edit.entry_block(function).last_op
            if name in called or (name != "main" and "tf.entry_function" not in function.attributes):
                continue
            if types[0] != "float32":
                _modify_inputs(function, types[0])
            if types[1] != "float32" and end and len(function.regions[0].blocks) == 1:
                _modify_outputs(end, types[1])
            edit.update_signature(function)
