"""`#tfl.sparsity_parameter`: how the stored values of a sparse constant are laid out."""

from typing import NamedTuple

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer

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
