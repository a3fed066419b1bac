"""`#tfl.sparsity_parameter`: how the stored values of a sparse constant are laid out."""

from math import prod
from typing import Any, NamedTuple

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.tensors import shape_of, static_shape
from qopt.dialects.tfl.attributes import parse_member


class Dimension(NamedTuple):
    format: str
    dense_size: int
    segments: tuple[int, ...]
    indices: tuple[int, ...]


class Sparsity(NamedTuple):
    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: tuple[Dimension, ...]


class SparsityAttr(Data[Sparsity]):
    name = "tfl.sparsity_parameter"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Sparsity:
        with parser.in_angle_brackets():
            order, block_map = _parse_list(parser, "traversal_order"), _parse_list(parser, ",", "block_map")
            _parse_key(parser, ",", "dim_metadata")
            dimensions = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: _parse_dimension(parser))
        return Sparsity(order, block_map, tuple(dimensions))

    def print_parameter(self, printer: Printer) -> None:
        order, block_map, dimensions = self.data
        texts = (
            f"<format = {kind}, dense_size = {size}, segments = {list(segments)}, indices = {list(indices)}>"
            for kind, size, segments, indices in dimensions
        )
        printer.print_string(
            f"<traversal_order = {list(order)}, block_map = {list(block_map)}, dim_metadata = {', '.join(texts)}>"
        )


def fits_layout(op: Any) -> None:
    """The rule for a sparse constant. Runtimes trust its indices, and would read and write out of bounds."""
    sparsity, shape = op.s_param.data, static_shape(op.output.type)
    if shape is None:
        raise VerifyException("must give a tensor of static shape")
    count, extents = 1, _extents(sparsity, shape)
    for axis, (kind, size, segments, indices) in zip(sparsity.traversal_order, sparsity.dimensions, strict=True):
        if kind == "DENSE":
            fits, count = 0 <= size <= extents[axis], count * size
        else:
            fits = len(segments) == count + 1 and segments[0] == 0 and segments[-1] == len(indices)
            fits = fits and list(segments) == sorted(segments) and all(0 <= i < extents[axis] for i in indices)
            count = len(indices)
        if not fits:
            raise VerifyException(f"has a layout for axis {axis} that does not fit its shape, {list(shape)}")
    if prod(shape_of(op.compressed_data.type) or ()) < count:
        raise VerifyException(f"needs {count} stored values for its layout")


def _extents(sparsity: Sparsity, shape: tuple[int, ...]) -> list[int]:
    """The length of each axis in blocks, and then that of each axis within a block."""
    order, block_map, dimensions = sparsity
    axes = list(range(len(shape) + len(block_map)))
    if sorted(order) != axes or len(dimensions) != len(axes):
        raise VerifyException(f"needs a layout that goes through each of its {len(axes)} axes once")
    extents = list(shape)
    for axis in block_map:
        size = dimensions[order.index(len(extents))].dense_size
        if not 0 <= axis < len(shape) or size < 1:
            raise VerifyException(f"cannot have blocks of {size} along axis {axis}")
        extents[axis] //= size
        extents.append(size)
    return extents


def _parse_key(parser: AttrParser, *tokens: str) -> None:
    for token in (*tokens, "="):
        parser.parse_characters(token)


def _parse_list(parser: AttrParser, *key: str) -> tuple[int, ...]:
    _parse_key(parser, *key)
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer))


def _parse_dimension(parser: AttrParser) -> Dimension:
    parser.parse_optional_characters("#tfl.dimension_metadata")
    with parser.in_angle_brackets():
        _parse_key(parser, "format")
        kind = parse_member(parser, "DimensionType")
        _parse_key(parser, ",", "dense_size")
        size = parser.parse_integer()
        return Dimension(kind, size, _parse_list(parser, ",", "segments"), _parse_list(parser, ",", "indices"))
