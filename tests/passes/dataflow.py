"""Compares modules by what they compute, whatever the order of their pure ops and the names of their values."""

import hashlib

from qopt.api import parse
from qopt.passes.cleanup.tidy import is_pure
from qopt.passes.support.edit import ops_in


def dataflow(text):
    """A line for each op that has an effect. It covers the op's properties and types, and all that the op reads."""
    digests, effects = {}, []
    for op in ops_in(parse(text)):
        for region in op.regions:
            for block in region.blocks:
                digests.update({argument: f"{argument.index}: {argument.type}" for argument in block.args})
        name = "constant" if op.name in ("arith.constant", "tfl.pseudo_const") else op.name
        properties = sorted((key, str(value)) for key, value in op.properties.items())
        line = f"{name} {[digests[value] for value in op.operands]} {properties} {list(map(str, op.result_types))}"
        if not is_pure(type(op)):
            line += f" #{len(effects)}"
            effects.append(line)
        digest = hashlib.sha256(line.encode()).hexdigest()[:12]
        digests.update({result: f"{digest}#{result.index}" for result in op.results})
    return effects
