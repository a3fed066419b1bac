"""How op names relate to the schema's builtin operators and their options, where a rule does not say."""

from functools import cache

import ai_edge_litert

from qopt.dialects.tfl import schema, schema_table

_SHARED_OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
    "MaximumMinimum": "MAXIMUM MINIMUM",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
}
OPTION_UNIONS = {"builtin_options": "BuiltinOptions", "builtin_options2": "BuiltinOptions2"}

# Loading LiteRT's schema module takes a twentieth of a short run, so what ops need of it is kept in a table.
_TABLE_IS_CURRENT = ai_edge_litert.__version__ == schema_table.VERSION


def members(enum: str) -> dict[str, int]:
    return schema_table.ENUMS[enum] if _TABLE_IS_CURRENT else schema.enum_values(enum)


def option_fields(table: str) -> list[schema.Field]:
    if _TABLE_IS_CURRENT:
        return [schema.Field(*field) for field in schema_table.TABLES[table]]
    return list(schema.fields(table).values())


def op_name(builtin: str) -> str:
    """`tfl.conv_2d` for CONV_2D, and `stablehlo.add` for STABLEHLO_ADD."""
    name = builtin.lower()
    return name.replace("_", ".", 1) if name.startswith("stablehlo_") else f"tfl.{name}"


@cache
def builtin_names() -> dict[str, str]:
    """The builtin operator of each op that has one."""
    names = {op_name(builtin): builtin for builtin in members("BuiltinOperator")}
    del names["tfl.placeholder_for_greater_op_codes"]
    return names | {"tfl.basic_lstm": "LSTM"}


@cache
def options_table(builtin: str) -> tuple[str, str] | None:
    """The field of an operator that holds this builtin's options, and their table."""
    stem = next((stem for stem, users in _SHARED_OPTIONS.items() if builtin in users.split()), builtin.replace("_", ""))
    return _tables().get(f"{stem}Options".lower())


@cache
def _tables() -> dict[str, tuple[str, str]]:
    unions = OPTION_UNIONS.items()
    return {table.lower(): (field, table) for field, union in unions for table in members(union)}
