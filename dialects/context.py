"""The dialects that a parser can meet. Each is imported, and each `tfl` op defined, when first used."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect, Operation

from qopt.dialects import tfl
from qopt.dialects.opaque import opaque_op_class


def _dialect(module: str, name: str) -> Dialect:
    return getattr(import_module(module), name)


OWN_DIALECTS: dict[str, Callable[[], Dialect]] = {
    name: partial(_dialect, f"qopt.dialects.{name}", name.upper()) for name in ("qdq", "quant", "quantfork", "tf_type")
}
# PDL is for the patterns of `-apply-pdl`. xDSL's other dialects pass through, like any that is unknown.
_BORROWED_DIALECTS: dict[str, Callable[[], Dialect]] = {
    name: load for name, load in get_all_dialects().items() if name in ("arith", "builtin", "func", "pdl", "pdl_interp")
}


class _LazyContext(Context):
    def get_optional_op(self, name: str, *, dialect_stack: Sequence[str] = ()) -> type[Operation] | None:
        """The class of an op. An unknown op of a known dialect has none; those of other dialects are opaque."""
        dialect, dot, _ = name.partition(".")
        if not dot:
            return super().get_optional_op(name, dialect_stack=("builtin", "func"))
        if dialect in ("tfl", "stablehlo"):
            try:
                return tfl.op_class(name)
            except KeyError:
                return None if dialect == "tfl" else opaque_op_class(name)
        if dialect in self.registered_dialect_names:
            return super().get_optional_op(name)
        return super().get_optional_op(name) or opaque_op_class(name)

    def clone(self) -> Context:
        return _LazyContext(**vars(super().clone()))


def make_context() -> Context:
    context = _LazyContext()
    for name, load in (OWN_DIALECTS | _BORROWED_DIALECTS).items():
        context.register_dialect(name, load)
    for attribute in tfl.ATTRIBUTES:
        context.load_attr_or_type(attribute)
    return context
