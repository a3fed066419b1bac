"""The one place that says how a pass's short name and its `tfl-` name differ.

Under its short name a pass keeps the program's meaning on every runtime. Under LiteRT's name it gives LiteRT's answer,
even where that is a wrong model, so that LiteRT's own tests hold.
"""

from typing import NamedTuple

from xdsl.passes import ModulePass

LITERT_PREFIX = "tfl-"


class Rules(NamedTuple):
    """Each field is a precaution that LiteRT's converter does not take."""

    follow_kernels: bool
    """Give ops only the types that their kernels take, and leave float an op or conversion that has no kernel."""
    protect_ranges: bool
    """Never give a tensor or variable a range that clips values which one of its users needs."""
    pair_any_result: bool
    """Let parameters spread to the result of a read, or of an op that stays float."""
    fuse_every_user: bool
    """Fuse an annotated op even if another user of its operand stays float."""


SAFE = Rules(follow_kernels=True, protect_ranges=True, pair_any_result=True, fuse_every_user=True)
LITERT = Rules(follow_kernels=False, protect_ranges=False, pair_any_result=False, fuse_every_user=False)


def rules_of(pass_: ModulePass) -> Rules:
    """The rules that go with the name that a pass was asked for by."""
    return LITERT if pass_.name.startswith(LITERT_PREFIX) else SAFE
