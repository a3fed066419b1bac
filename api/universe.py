"""qopt's dialects and passes for xDSL's own tools, which find them by the `xdsl.universe` entry point.

Every `xdsl-opt` run imports this module, so it leaves all other imports until something of qopt's is used.
"""

from functools import partial

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE, Universe

from qopt.passes.registry import Registry, built_in_names


def _dialect(name: str) -> Dialect:
    from qopt.dialects import context, tfl

    if name != "tfl":
        return context.OWN_DIALECTS[name]()
    return Dialect(name, [tfl.op_class(op) for op in tfl.op_names() if op.startswith("tfl.")], tfl.ATTRIBUTES)


def _pass(name: str) -> type[ModulePass]:
    """The pass under the name that was typed, as xDSL wants it."""
    found = Registry().find(name)
    return found if found.name == name else type(found.__name__, (found,), {"name": name})


_DIALECTS = {"tfl", "qdq", "quant", "quantfork", "tf_type"}
_PASSES = {prefix + name for name in built_in_names() for prefix in ("", "tfl-")}

# xDSL refuses to start if a name is defined twice, so `cse` and `canonicalize` go by their `tfl-` names alone.
UNIVERSE = Universe(
    all_dialects={name: partial(_dialect, name) for name in sorted(_DIALECTS - XDSL_UNIVERSE.all_dialects.keys())},
    all_passes={name: partial(_pass, name) for name in sorted(_PASSES - XDSL_UNIVERSE.all_passes.keys())},
)
