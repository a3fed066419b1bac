"""The layout of a sparse constant, to and from `#tfl.sparsity_parameter`."""

from collections.abc import Sequence

from qopt.dialects.tfl import schema
from qopt.dialects.tfl.sparsity import Dimension, Sparsity, SparsityAttr
from qopt.formats.flatbuffer.decoder import CorruptModel
from qopt.formats.flatbuffer.layout import Table


def read_sparsity(table: Table) -> SparsityAttr:
    dimensions = tuple(map(_read_dimension, table["dim_metadata"]))
    if not dimensions:
        raise CorruptModel("a sparse tensor has no dimensions")
    return SparsityAttr(Sparsity(table["traversal_order"], table["block_map"], dimensions))


def _read_dimension(table: Table) -> Dimension:
    if table["format"] not in schema.enum_names("DimensionType"):
        raise CorruptModel(f"a sparse tensor has the unknown format {table['format']}")
    segments, indices = (tuple((table[name] or {}).get("values", ())) for name in ("array_segments", "array_indices"))
    return Dimension(schema.enum_names("DimensionType")[table["format"]], table["dense_size"], segments, indices)


def write_sparsity(attr: SparsityAttr) -> Table:
    order, block_map, dimensions = attr.data
    return {"traversal_order": order, "block_map": block_map, "dim_metadata": list(map(_write_dimension, dimensions))}


def _write_dimension(dimension: Dimension) -> Table:
    table = {"format": schema.enum_values("DimensionType")[dimension.format], "dense_size": dimension.dense_size}
    if dimension.format == "DENSE":
        return table
    return (
        table | _index_vector("array_segments", dimension.segments) | _index_vector("array_indices", dimension.indices)
    )


def _index_vector(field: str, values: Sequence[int]) -> Table:
    """The narrowest kind of vector that holds the values."""
    top = max(values, default=0) if min(values, default=0) >= 0 else 1 << 16
    kind = "Uint8Vector" if top < 1 << 8 else "Uint16Vector" if top < 1 << 16 else "Int32Vector"
    stored = bytes(values) if kind == "Uint8Vector" else values
    return {f"{field}_type": schema.enum_values("SparseIndexVector")[kind], field: {"values": stored}}
