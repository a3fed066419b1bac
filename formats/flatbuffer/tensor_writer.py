"""The tensors of one subgraph, from types, constants and ranges."""

from typing import cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation

from qopt.dialects.quant import params_of
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import dense, element_type, static_shape, to_array, with_element_type
from qopt.dialects.tfl.attributes import to_python
from qopt.dialects.tfl.interface import result_names
from qopt.dialects.tfl.sparsity import SparsityAttr
from qopt.formats.flatbuffer import extras
from qopt.formats.flatbuffer.blockwise import block_quantization, scales_name
from qopt.formats.flatbuffer.buffers import BufferWriter
from qopt.formats.flatbuffer.layout import Table
from qopt.formats.flatbuffer.names import unique_names
from qopt.formats.flatbuffer.runnable import check_qtype
from qopt.formats.flatbuffer.sparsity import write_sparsity
from qopt.formats.flatbuffer.tensor_types import write_type


class TensorWriter:
    def __init__(self, buffers: BufferWriter) -> None:
        self.buffers = buffers
        self.tables: list[Table] = []
        self.exact_names: dict[int, str] = {}
        self.constants: dict[tuple[object, ...], int] = {}

    def add(self, type_: Attribute, name: str, kept: Table | None = None) -> int:
        """A tensor with no data. `kept` has the fields that it was imported with and that `type_` does not hold."""
        tensor = write_type(type_)
        tensor["name"] = name
        self.tables.append(tensor)
        index = len(self.tables) - 1
        if (params := params_of(type_)) and params.blocks:
            tensor["quantization"], scales = block_quantization(params, tensor["shape"])
            label = (kept or {}).get("scales_name", scales_name(tensor))
            tensor["quantization"]["details"]["scales"] = self._add_detail(dense(scales), label)
        if kept:
            self._restore(index, kept)
        return index

    def _restore(self, index: int, kept: Table) -> None:
        """Passes know nothing of these fields, so each is used only if it still fits."""
        tensor = self.tables[index]
        if "name" in kept:
            self.exact_names[index] = kept["name"]
        if "shape" in kept:
            self.set_concrete_shape(index, kept["shape"])
        tensor.update({name: kept[name] for name in ("is_variable", "variant_tensors") if name in kept})
        if "quantization" in kept and "quantization" not in tensor:
            tensor["quantization"] = quantization = dict(kept["quantization"])
            if "details" in quantization:
                quantization["details"] = self._details(dict(quantization["details"]))

    def _details(self, details: Table) -> Table:
        for field in extras.DETAIL_TENSORS:
            if isinstance(value := details[field], DenseIntOrFPElementsAttr):
                details[field] = self._add_detail(value, details.pop(field + "_name", field))
        return details

    def _add_detail(self, value: DenseIntOrFPElementsAttr, name: str) -> int:
        index = self.add(value.type, name)
        tensor = self.tables[index]
        tensor["buffer"] = self.buffers.share(self.buffers.contents(value, tensor))
        return index

    def set_concrete_shape(self, index: int, shape: tuple[int, ...]) -> None:
        tensor = self.tables[index]
        declared = tensor.get("shape_signature", ())
        if len(declared) == len(shape) > 0 and all(d in (-1, dim) for d, dim in zip(declared, shape, strict=True)):
            tensor["shape"] = shape

    def add_constant(self, op: Operation, is_state: bool = False, is_returned: bool = False) -> int:
        """State has no data, as LiteRT demands. What a subgraph returns has its own buffer, as from its converter."""
        value, type_, kept = op.properties["value"], op.results[0].type, extras.of_results(op)[0]
        check_qtype(op)
        if isinstance(value, DenseIntOrFPElementsAttr) and not static_shape(type_):
            type_ = with_element_type(value.type, element_type(type_))
        (name,) = result_names(op) or (None,)
        index = self.add(type_, "constant" if name is None else name, kept)
        tensor = self.tables[index]
        if is_state or extras.IS_VARIABLE in op.attributes:
            tensor["is_variable"] = True
        elif not kept.get("uninitialized"):
            if isinstance(sparsity := op.properties.get("s_param"), SparsityAttr):
                tensor["sparsity"], value = write_sparsity(sparsity), op.properties["compressed_data"]
            data = self.buffers.contents(value, tensor)
            tensor["buffer"] = self.buffers.add(data) if is_returned else self.buffers.share(data)
            if not kept and "sparsity" not in tensor and tensor is self.tables[-1]:
                return self._first_equal(index)
        return index

    def _first_equal(self, index: int) -> int:
        """Passes copy a constant for each of its users. Copies that stayed the same become one tensor again."""
        tensor = self.tables[index]
        key = (
            tensor["name"],
            tensor["buffer"],
            tensor["type"],
            tensor["shape"],
            *tensor.get("quantization", {}).values(),
        )
        if self.constants.setdefault(key, index) != index:
            self.tables.pop()
        return self.constants[key]

    def record_range(self, index: int, op: StatsOp) -> None:
        tensor, ranges, axis = self.tables[index], [op.bounds], None
        if "axisStats" in op.properties:
            ranges = to_array(cast(DenseIntOrFPElementsAttr, op.properties["axisStats"])).tolist()
            axis = to_python(op.properties["axis"])
        recorded = {"min": [low for low, _ in ranges], "max": [high for _, high in ranges], "quantized_dimension": axis}
        tensor["quantization"] = recorded | tensor.get("quantization", {})

    def finish(self) -> list[Table]:
        """The tensors, each with a name of its own unless it was given an exact one."""
        free = [tensor for index, tensor in enumerate(self.tables) if index not in self.exact_names]
        for tensor, name in zip(free, unique_names([t["name"] for t in free], self.exact_names.values()), strict=True):
            tensor["name"] = name or None
        for index, name in self.exact_names.items():
            self.tables[index]["name"] = name or None
        return self.tables
