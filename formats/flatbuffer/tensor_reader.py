"""The tensors of one subgraph, as types, constants and ranges."""

from collections import Counter
from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, UnitAttr, f16
from xdsl.ir import Attribute, Operation, SSAValue

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import CalibratedType, UniformType, params_of
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import dense, dense_from_bytes, element_size, tensor_type, to_array, with_element_type
from qopt.dialects.tfl import schema
from qopt.dialects.tfl.attributes import to_attribute
from qopt.dialects.tfl.interface import name_location
from qopt.formats.flatbuffer import extras
from qopt.formats.flatbuffer.blockwise import block_params, scales_name
from qopt.formats.flatbuffer.buffers import BufferReader
from qopt.formats.flatbuffer.decoder import CorruptModel, item_at
from qopt.formats.flatbuffer.layout import Table
from qopt.formats.flatbuffer.sparsity import read_sparsity
from qopt.formats.flatbuffer.tensor_types import concrete_shape, declared_shape, element_of, read_type, recorded_ranges

MAX_RANK = 64
MAX_TENSOR_BYTES = 1 << 31
"""For a tensor that has no data in the file. Nothing else bounds its size, and running the model allocates it."""
# One tensor that is both this large and this many times any other has a corrupt dimension.
_LARGE_BYTES, _MOST_RATIO = 1 << 25, 256


class TensorReader:
    def __init__(self, tensors: Sequence[Table], buffers: BufferReader) -> None:
        self.tensors = tensors
        self.buffers = buffers
        for tensor in tensors:
            tensor["name"] = tensor["name"] or ""
            _check(tensor)
        self._check_sizes()
        self.name_counts = Counter(tensor["name"] for tensor in tensors)

    def _check_sizes(self) -> None:
        sizes = [_size(tensor) for tensor in self.tensors]
        runner_up = sum(sorted(sizes)[-2:-1])
        limit = min(MAX_TENSOR_BYTES, max(_LARGE_BYTES, _MOST_RATIO * runner_up))
        for tensor, size in zip(self.tensors, sizes, strict=True):
            if size > limit and (tensor["sparsity"] or not self.buffers.data(tensor["buffer"])):
                raise CorruptModel(
                    f"tensor '{tensor['name']}' of shape {list(tensor['shape'])} would take {size:,} bytes, "
                    f"over this model's limit of {limit:,}"
                )

    def __getitem__(self, index: int) -> Table:
        return item_at(self.tensors, index, "tensor")

    def type(self, tensor: Table) -> Attribute:
        """The type of a tensor that is computed or fed in."""
        return read_type(tensor, declared_shape(tensor))

    def intermediate_type(self, tensor: Table) -> Attribute:
        ranges, type_ = recorded_ranges(tensor), self.type(tensor)
        return with_element_type(type_, CalibratedType(ranges[0])) if ranges and ranges[0][0] < ranges[0][1] else type_

    def extras(self, tensor: Table, type_: Attribute) -> Table:
        """What the tensor has that neither its type nor its location says."""
        found: Table = {}
        if tensor["name"] and self.name_counts[tensor["name"]] > 1:
            found["name"] = tensor["name"]
        if tensor["shape_signature"] and tensor["shape"] != concrete_shape(tensor["shape_signature"]):
            found["shape"] = tensor["shape"]
        if tensor["variant_tensors"]:
            found["variant_tensors"] = [extras.given_fields("VariantSubType", t) for t in tensor["variant_tensors"]]
        quantization = tensor["quantization"]
        params = params_of(type_)
        if params and params.blocks:
            if (name := self[quantization["details"]["scales"]]["name"]) != scales_name(tensor):
                found["scales_name"] = name
        elif quantization and (quantization["scale"] or quantization["details"]) and not params:
            found["quantization"] = extras.given_fields("QuantizationParameters", quantization)
            if quantization["details"]:
                found["quantization"]["details"] = self._details(quantization["details"])
        return found

    def _details(self, details: Table) -> Table:
        """Blockwise scales and zero points are tensors of their own, which no operator uses."""
        found = {name: value for name, value in details.items() if value != ()}
        for name in extras.DETAIL_TENSORS:
            if details[name] >= 0:
                tensor = self[details[name]]
                found[name] = self.buffers.dense(tensor, concrete_shape(tensor["shape"]), element_of(tensor["type"]))
                found[name + "_name"] = tensor["name"]
        return found

    def constant_type(self, tensor: Table, narrow: bool = False) -> Attribute:
        shape, quantization = concrete_shape(tensor["shape"]), tensor["quantization"]
        if quantization and quantization["details"] and not tensor["sparsity"]:
            scales = self._details(quantization["details"])["scales"]
            is_half = isinstance(scales, DenseIntOrFPElementsAttr) and scales.type.element_type == f16
            if is_half and (params := block_params(tensor, to_array(scales))):
                return tensor_type(shape, UniformType(params))
        return read_type(tensor, shape, narrow)

    def constant(self, tensor: Table, is_weights: bool) -> Operation:
        """The op for a tensor that no operator writes: a constant, a kernel's state, or scratch space."""
        shape = concrete_shape(tensor["shape"])
        empty = tensor["is_variable"] or not (self.buffers.data(tensor["buffer"]) or tensor["sparsity"])
        type_ = self.constant_type(tensor, narrow=is_weights and not empty and self.buffers.is_narrow(tensor))
        params, found = params_of(type_), self.extras(tensor, type_)
        element = _signless(params.storage.bits) if params else element_of(tensor["type"])
        properties: dict[str, Attribute] = {"qtype": type_} if params else {}
        name = "pseudo_qconst" if params else "pseudo_const"
        if empty and prod(shape):
            properties["value"] = _splat(tensor, shape, element, params.zero_point if params else 0)
            if not tensor["is_variable"]:
                found["uninitialized"] = True
        elif tensor["sparsity"]:
            name = name.replace("_", "_sparse_")
            properties["compressed_data"] = self.buffers.dense(tensor, None, element)
            properties["s_param"] = read_sparsity(tensor["sparsity"])
            properties["value"] = _splat(tensor, shape, element, 0)
        else:
            properties["value"] = self.buffers.dense(tensor, shape, element)
        op = tfl.op_class(f"tfl.{name}").create(
            result_types=[type_], properties=properties, location=name_location(tensor["name"])
        )
        if tensor["is_variable"]:
            op.attributes[extras.IS_VARIABLE] = UnitAttr()
        extras.attach_to_results(op, [found])
        return op

    def stats(self, tensor: Table, value: SSAValue) -> StatsOp | None:
        if not (ranges := recorded_ranges(tensor)):
            return None
        lows, highs = zip(*ranges, strict=True)
        op = StatsOp.of(value, min(lows), max(highs), name_location(tensor["name"]))
        axis, shape = tensor["quantization"]["quantized_dimension"], declared_shape(tensor) or ()
        if len(ranges) > 1 and 0 <= axis < len(shape) and prod(shape[axis:]) == len(ranges):
            op.properties.update(axisStats=dense(np.array(ranges, np.float32)), axis=to_attribute(axis, 64))
        return op


def _size(tensor: Table) -> int:
    elements = max(prod(concrete_shape(tensor["shape"])), prod(concrete_shape(tensor["shape_signature"])))
    return elements * max(1, element_size(element_of(tensor["type"])))


def _signless(bits: int) -> Attribute:
    return element_of(schema.enum_values("TensorType")[f"INT{bits}"])


def _splat(tensor: Table, shape: Sequence[int], element: Attribute, value: int) -> Attribute:
    if not (size := element_size(element)):
        raise CorruptModel(f"nothing gives tensor '{tensor['name']}' its value")
    data = (value % (1 << 8 * size)).to_bytes(size, "little") if type(element) is IntegerType else bytes(size)
    return dense_from_bytes(tensor_type(shape, element), data if prod(shape) else b"")


def _check(tensor: Table) -> None:
    name, quantization = tensor["name"], tensor["quantization"]
    if max(len(tensor["shape"]), len(tensor["shape_signature"])) > MAX_RANK:
        raise CorruptModel(f"tensor '{name}' has more than {MAX_RANK} dimensions")
    if (lowest := min(tensor["shape"] + tensor["shape_signature"], default=0)) < -1:
        raise CorruptModel(f"tensor '{name}' has a dimension of {lowest}")
    if tensor.get("external_buffer"):
        raise QoptError(f"tensor '{name}' keeps its data in another file; convert the model with its weights inside")
    if quantization and quantization["details_type"] and "scales" not in (quantization["details"] or ()):
        raise QoptError(
            f"tensor '{name}' has custom quantization details, which only their maker can interpret; "
            "convert the model with affine or blockwise quantization"
        )
