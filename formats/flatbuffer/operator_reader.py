"""The operators of one subgraph, as the body of a function."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr, i32
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.opaque import opaque_op_class
from qopt.dialects.tensors import element_type, shape_of
from qopt.dialects.tfl import TflOp, schema
from qopt.dialects.tfl.attributes import ConstBytesAttr, to_attribute
from qopt.dialects.tfl.base import UNVERIFIED
from qopt.dialects.tfl.builtins import builtin_names, op_name
from qopt.dialects.tfl.interface import name_location
from qopt.dialects.tfl.properties import INTERMEDIATES
from qopt.dialects.traits import Weighted
from qopt.formats.flatbuffer import extras
from qopt.formats.flatbuffer.composites import read_attributes, write_attributes
from qopt.formats.flatbuffer.decoder import CorruptModel, item_at
from qopt.formats.flatbuffer.layout import Table
from qopt.formats.flatbuffer.options import options_of, options_to_keep, read_properties
from qopt.formats.flatbuffer.regions import TF_IF
from qopt.formats.flatbuffer.tensor_reader import TensorReader

_LSTM_OPERANDS = 24


class OperatorCode(NamedTuple):
    builtin: str
    custom_code: str
    version: int
    weights_operand: int | None


def read_operator_code(table: Table) -> OperatorCode:
    code = max(table["builtin_code"], table["deprecated_builtin_code"])
    builtin = schema.enum_names("BuiltinOperator").get(code, "")
    if op_name(builtin) not in builtin_names():
        raise QoptError(f"the model uses the unknown operator {code}; it is corrupt, or needs a newer ai-edge-litert")
    weighted = tfl.op_class(op_name(builtin)).get_trait(Weighted)
    weights = weighted.weights if weighted and weighted.in_converter else None
    return OperatorCode(builtin, table["custom_code"] or "", table["version"], weights)


class OperatorReader:
    def __init__(
        self, subgraph: Table, tensors: TensorReader, codes: Sequence[OperatorCode], functions: Sequence[FuncOp]
    ) -> None:
        self.subgraph = subgraph
        self.tensors = tensors
        self.codes = codes
        self.functions = functions
        self.returned = set(subgraph["outputs"])
        self.ops: list[Operation] = []
        self.values: dict[int, SSAValue] = {}
        self.known_properties: dict[tuple[object, ...], dict[str, Attribute]] = {}

    def fill(self, block: Block) -> None:
        self._define(self.subgraph["inputs"], block.args)
        for operator in self.subgraph["operators"]:
            self._read(operator)
        returned = ReturnOp.create(operands=list(map(self._value, self.subgraph["outputs"])))
        block.add_ops([*self.ops, returned])

    def _value(self, index: int, is_weights: bool = False) -> SSAValue:
        """A constant is made where it is first used."""
        if index not in self.values:
            is_weights = is_weights and index not in self.returned
            self.ops.append(
                tfl.NoValueOp.of() if index == -1 else self.tensors.constant(self.tensors[index], is_weights)
            )
            self.values[index] = self.ops[-1].results[0]
        return self.values[index]

    def _define(self, indices: Sequence[int], values: Sequence[SSAValue]) -> None:
        for index, value in zip(indices, values, strict=True):
            tensor = self.tensors[index]
            if index in self.values:
                raise CorruptModel(f"tensor '{tensor['name']}' is written after it has been read or written")
            if tensor["quantization"] and (stats := self.tensors.stats(tensor, value)):
                self.ops.append(stats)
                value = stats.results[0]
            self.values[index] = value

    def _function(self, index: int) -> FuncOp:
        return item_at(self.functions, index, "subgraph")

    def _function_name(self, index: int) -> str:
        return self._function(index).sym_name.data

    def _read(self, operator: Table) -> None:
        code = item_at(self.codes, operator["opcode_index"], "operator code")
        options = options_of(operator, code.builtin)
        operands = [self._value(index, place == code.weights_operand) for place, index in enumerate(operator["inputs"])]
        outputs = [self.tensors[index] for index in operator["outputs"]]
        types = [self.tensors.type(tensor) for tensor in outputs]
        kept = {name: operator[name] for name, default in extras.OPERATOR_FIELDS.items() if operator[name] != default}
        kept |= options_to_keep(options, outputs)
        if code.builtin == "WHILE":
            op = self._while(options, operands, types)
        elif code.builtin == "IF":
            op = self._if(options, operands, types)
        else:
            if code.builtin == "RESHAPE":
                self._complete_reshape(operands, options["new_shape"], kept)
            op = self._plain(code.builtin, options, operands, types)
            self._add_own_properties(op, code, operator, options, kept)
        op.location = name_location(*[tensor["name"] for tensor in outputs])
        extras.attach_to_results(op, list(map(self.tensors.extras, outputs, types)))
        if kept:
            op.attributes[extras.OPERATOR] = to_attribute(kept)
        if isinstance(op, TflOp):
            _verify(op, code.builtin, outputs)
        self.ops.append(op)
        self._define(operator["outputs"], op.results)

    def _plain(self, builtin: str, options: Table, operands: list[SSAValue], types: list[Attribute]) -> TflOp:
        is_basic = builtin == "LSTM" and options["kernel_type"] == schema.enum_values("LSTMKernelType")["BASIC"]
        op_class = tfl.BasicLSTMOp if is_basic else tfl.op_class(op_name(builtin))
        # A file may leave out optional operands at the end, where the dialect wants `none`.
        if INTERMEDIATES[0] in op_class.inherent_names():
            operands += [self._value(-1) for _ in range(len(operands), _LSTM_OPERANDS)]
        operands += [self._value(-1) for name in op_class.spec.operands[len(operands) :] if name[-1] == "?"]
        key = op_class, *(bytes(value) if type(value) is memoryview else value for value in options.values())
        if key not in self.known_properties:
            self.known_properties[key] = read_properties(op_class, options, self._function_name)
        regions = [Region() for _ in range(op_class.spec.regions or 0)]
        return op_class.create(
            operands=operands, result_types=types, properties=self.known_properties[key], regions=regions
        )

    def _complete_reshape(self, operands: list[SSAValue], new_shape: Sequence[int], kept: Table) -> None:
        """Kernels take the shape from the options, unless the second operand is a vector of int32."""
        if len(operands) == 1 or (len(operands) == 2 and isinstance(operands[1].owner, tfl.NoValueOp)):
            self.ops.append(tfl.ConstOp.of(np.array(() if new_shape == (0,) else new_shape, np.int32)))
            operands[1:] = self.ops[-1].results
        elif (
            new_shape
            and operands
            and (len(shape_of(operands[1].type) or ()) != 1 or element_type(operands[1].type) != i32)
        ):
            kept["new_shape"] = new_shape

    def _add_own_properties(self, op: TflOp, code: OperatorCode, operator: Table, options: Table, kept: Table) -> None:
        """The properties that do not come straight from the options."""
        if code.builtin == "QUANTIZE" and op.results:
            op.properties["qtype"] = op.results[0].type
        elif code.builtin == "CALL_ONCE":
            op.properties["session_init_function"] = StringAttr(self._function_name(options["init_subgraph_index"]))
        elif code.builtin == "CUSTOM":
            op.properties["custom_code"] = StringAttr(code.custom_code)
            op.properties["custom_option"] = ConstBytesAttr(operator["custom_options"])
            if code.version != 1:
                kept["version"] = code.version
        elif code.builtin == "STABLEHLO_COMPOSITE":
            attributes = read_attributes(options["composite_attributes"])
            if attributes:
                op.properties["composite_attributes"] = attributes
            if write_attributes(attributes, None) != options["composite_attributes"]:
                kept["composite_attributes"] = options["composite_attributes"]
        if operator["intermediates"]:
            types = [self.tensors.intermediate_type(self.tensors[index]) for index in operator["intermediates"]]
            if len(types) == len(INTERMEDIATES) and INTERMEDIATES[0] in op.inherent_names():
                op.properties.update(zip(INTERMEDIATES, types, strict=True))
            else:
                kept["intermediates"] = types

    def _while(self, options: Table, operands: list[SSAValue], types: list[Attribute]) -> Operation:
        regions = []
        for field, returns in (("cond_subgraph_index", 1), ("body_subgraph_index", len(operands))):
            callee = self._function(options[field])
            if not len(callee.args) == len(operands) == len(types) or len(callee.function_type.outputs) != returns:
                raise CorruptModel(f"a WHILE and its subgraph '{callee.sym_name.data}' have unequal numbers of tensors")
            block = Block(arg_types=callee.function_type.inputs.data)
            regions.append(_calling(callee, block.args, block))
        return tfl.WhileOp.create(operands=operands, result_types=types, regions=regions)

    def _if(self, options: Table, operands: list[SSAValue], types: list[Attribute]) -> Operation:
        """A call cannot change a type, so an IF whose branches declare other types than it has stays a `tf.If`."""
        callees = {f"{arm}_branch": self._function(options[f"{arm}_subgraph_index"]) for arm in ("then", "else")}
        given = tuple(operand.type for operand in operands[1:]), tuple(types)
        if all((f.function_type.inputs.data, f.function_type.outputs.data) == given for f in callees.values()):
            regions = [_calling(callee, operands[1:], Block()) for callee in callees.values()]
            return tfl.IfOp.create(operands=operands[:1], result_types=types, regions=regions)
        properties = {arm: SymbolRefAttr(callee.sym_name) for arm, callee in callees.items()}
        return opaque_op_class(TF_IF).create(
            operands=operands, result_types=types, properties=properties | {"is_stateless": to_attribute(False)}
        )


def _verify(op: TflOp, builtin: str, outputs: Sequence[Table]) -> None:
    """A model that runs is read even if the dialect would refuse its types."""
    try:
        op.verify_()
    except VerifyException:
        op.attributes[UNVERIFIED] = UnitAttr()
        try:
            op.verify_()
        except VerifyException as error:
            place = f" for tensor '{outputs[0]['name']}'" if outputs else ""
            raise CorruptModel(f"the {builtin}{place} {error}") from None


def _calling(callee: FuncOp, arguments: Sequence[SSAValue], block: Block) -> Region:
    call = CallOp.create(
        operands=arguments,
        result_types=callee.function_type.outputs.data,
        properties={"callee": SymbolRefAttr(callee.sym_name)},
    )
    block.add_ops([call, tfl.YieldOp.create(operands=call.results)])
    return Region(block)
