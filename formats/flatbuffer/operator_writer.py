"""What a model's operators share: their options, and their codes, each at the highest version that a user needs."""

from collections.abc import Sequence

from qopt.dialects.tfl import schema
from qopt.formats.flatbuffer.extras import OPERATOR_FIELDS
from qopt.formats.flatbuffer.layout import Table
from qopt.formats.flatbuffer.options import implied_options, place_options
from qopt.formats.flatbuffer.versions import operator_version

_LAST_BYTE_CODE = 127
# Their kernels take a missing bias only as a shorter list of inputs.
_NO_TRAILING_NONE = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "CONV_3D", "CONV_3D_TRANSPOSE")


class OperatorWriter:
    def __init__(self) -> None:
        self.codes: list[Table] = []
        self.code_indices: dict[tuple[object, ...], int] = {}
        self.options: dict[tuple[object, ...], Table] = {}

    def complete(self, operator: Table, builtin: str, options: Table, kept: Table, tensors: Sequence[Table]) -> None:
        """Gives an operator that has its inputs and outputs the rest. `kept` is what it was imported with."""
        if builtin in _NO_TRAILING_NONE and operator["inputs"][-1] < 0:
            operator["inputs"].pop()
        inputs = [tensors[index] if index >= 0 else None for index in operator["inputs"]]
        outputs = [tensors[index] for index in operator["outputs"]]
        options |= implied_options(builtin, inputs, outputs, kept)
        if options:
            place_options(operator, builtin, self.options.setdefault((builtin, *options.items()), options))
        if kept:
            operator.update({name: kept[name] for name in OPERATOR_FIELDS if name in kept})
        code = self._code(operator, builtin, kept.get("custom_code"), kept.get("version", 1))
        code["version"] = max(code["version"], operator_version(builtin, inputs, outputs, options))

    def _code(self, operator: Table, builtin: str, custom_code: str | None, version: int) -> Table:
        key = builtin, custom_code, version
        if key not in self.code_indices:
            self.code_indices[key] = len(self.codes)
            number = schema.enum_values("BuiltinOperator")[builtin]
            self.codes.append(
                {
                    "builtin_code": number,
                    "deprecated_builtin_code": min(number, _LAST_BYTE_CODE),
                    "custom_code": custom_code,
                    "version": version,
                }
            )
        operator["opcode_index"] = self.code_indices[key]
        return self.codes[operator["opcode_index"]]
