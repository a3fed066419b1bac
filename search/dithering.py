"""A ninth bit for a tensor between layers: it is computed twice, half a level apart, and its readers take the mean."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from xdsl.ir import Operation

from qopt.dialects.tensors import static_shape
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.layers import Layer, channels
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import Plan
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.runtime.objective import decibels
from qopt.search.variant import Variant
from qopt.targets.cost import arithmetic


def dithered(variant: Variant, plan: Plan, shares: Mapping[Group, float]) -> Copy | None:
    """A copy of the module in which the tensors that cost most for their size are dithered, if that promises enough."""
    config, total = variant.config, sum(shares.values())
    found = [(group, layers) for group in shares if plan.bits(group) == 8 and (layers := _layers_around(group))]
    costs = {group: sum(map(arithmetic, layers)) for group, layers in found}
    budget = config.dithered_share * sum(map(arithmetic, variant.groups.ops))
    chosen, touched = [], set[Operation]()
    for group, layers in sorted(found, key=lambda pair: -shares[pair[0]] / costs[pair[0]]):
        if costs[group] <= budget and shares[group] > config.least_dithered * total and touched.isdisjoint(layers):
            chosen.append((group, layers[0]))
            touched.update(layers)
            budget -= costs[group]
    # Half the step is a quarter of the error.
    left = total - 0.75 * sum(shares[group] for group, _ in chosen)
    if not chosen or decibels(left / total) < config.worth_slower_db:
        return None
    copy = Copy.of(variant.module)
    for group, maker in chosen:
        _dither(copy.ops[maker], plan.params(group, 8).scale)
    erase_dead_ops(copy.module)
    return copy


def _layers_around(group: Group) -> list[Operation]:
    """The layer that gives the group's one tensor, and then those that read it, if nothing else does."""
    maker = Layer.of(edit.producer(group.values[0])) if len(group.values) == 1 else None
    if maker is None or maker.roles.bias is None or not static_shape(maker.result.type):
        return []
    value = maker.result
    readers = [Layer.of(op) for op in edit.users(value)]
    sum_channels = all(
        layer and layer.input is value and layer.roles.channel_axis == 0 and layer.weights.shape[-1] == channels(value)
        for layer in readers
    )
    return [maker.op, *edit.users(value)] if sum_channels else []


def _dither(op: Operation, step: float) -> None:
    maker, trace = cast(Layer, Layer.of(op)), Trace(cast(Operation, op.next_op), op.location)
    readers = [cast(Layer, Layer.of(user)) for user in edit.users(maker.result)]
    twin = op.clone()
    both = trace.concatenate([trace(maker.result), trace.insert(twin)], -1)
    maker.with_outputs(offset=step / 4).store()
    maker._replace(op=twin).with_outputs(offset=-step / 4).store()
    for reader in readers:
        edit.set_operand(reader.op, reader.roles.input, both.value)
        reader._replace(weights=np.concatenate([reader.weights, reader.weights], -1) / 2).store()
