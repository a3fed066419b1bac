"""The rules of single ops: how shapes follow from operands, options and constant indices. See `rules.py`."""

from collections.abc import Sequence
from math import prod
from typing import Any

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.tensors import element_type, is_absent, shape_of, static_shape
from qopt.dialects.tf_type import STRING
from qopt.dialects.tfl.core import constant_value
from qopt.dialects.tfl.rules import Rule, Shape, broadcast, clash, gives_elements_of, indexed_by, keeps_elements

_MOST_INDICES = 1 << 16


def _shape(value: SSAValue) -> tuple[int, ...] | None:
    return shape_of(value.type)


def _size(value: SSAValue) -> int | None:
    shape = static_shape(value.type)
    return None if shape is None else prod(shape)


def _integers(value: SSAValue) -> list[int] | None:
    """The numbers of a constant that gives axes, offsets or lengths."""
    values = constant_value(value)
    if values is None or values.dtype.kind != "i" or values.size > _MOST_INDICES:
        return None
    return values.ravel().tolist()


def _axis(axis: int, rank: int, of: str = "operand") -> int:
    if not -rank <= axis < rank:
        raise VerifyException(f"has axis {axis}, but its {of} has rank {rank}")
    return axis % rank


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return *shape[:axis], length, *shape[axis + 1 :]


def _gives(result: SSAValue, shape: Shape) -> None:
    if clash(_shape(result), shape):
        raise VerifyException(f"must give the shape {list(shape)}, not {result.type}")


def _counted(op: Any, values: Sequence[SSAValue], what: str, option: str) -> None:
    if len(values) != op.option(option):
        raise VerifyException(f"has {len(values)} {what}, but its '{option}' is {op.option(option)}")
    if not values:
        raise VerifyException(f"needs at least one {what.removesuffix('s')}")


def _one_for_each_axis(op: Any, name: str) -> None:
    shape, count = _shape(op.input), _size(getattr(op, name))
    if shape is not None and count not in (None, len(shape)):
        raise VerifyException(f"needs a number in '{name}' for each axis of {op.input.type}, but has {count}")


def has_length(name: str, axis: int, length: int) -> Rule:
    """One axis of an operand, whose rank the row gives, has a set length."""

    def rule(op: Any) -> None:
        value = getattr(op, name)
        if (shape := _shape(value)) and shape[axis] not in (-1, length):
            raise VerifyException(f"needs {length} elements along axis {axis} of '{name}', not {value.type}")

    return rule


def reshapes(op: Any) -> None:
    if _shape(op.output) is not None:
        keeps_elements(op)
    given, result = _size(op.input), _size(op.output)
    if given != result and None not in (given, result):
        raise VerifyException(f"must keep the number of elements, {given}, but gives {result}")
    if (asked := _integers(op.shape)) and asked.count(-1) > 1:
        raise VerifyException(f"can work out only one length, but its shape is {asked}")


def transposes(op: Any) -> None:
    keeps_elements(op)
    _one_for_each_axis(op, "perm")
    if (order := _integers(op.perm)) is None:
        return
    if sorted(axis + len(order) if axis < 0 else axis for axis in order) != list(range(len(order))):
        raise VerifyException(f"needs a 'perm' that names each axis once, not {order}")
    if (shape := _shape(op.input)) is not None:
        _gives(op.output, [shape[axis] for axis in order])


def slices(op: Any) -> None:
    keeps_elements(op)
    for index, name in enumerate(("begin", "size"), 1):
        indexed_by(index)(op)
        _one_for_each_axis(op, name)
    begin, size, shape = _integers(op.begin), _integers(op.size), _shape(op.input)
    if begin and min(begin) < 0:
        raise VerifyException(f"cannot begin before the first element, at {begin}")
    if size and min(size) < -1:
        raise VerifyException(f"needs sizes that are -1, for all the rest, or more, not {size}")
    if begin is None or size is None or shape is None:
        return
    for axis, (start, count, length) in enumerate(zip(begin, size, shape, strict=True)):
        if 0 <= length < start + max(count, 0):
            raise VerifyException(f"reads up to {start + max(count, 0)} along axis {axis}, which has {length} elements")


def reduces(op: Any) -> None:
    """The second operand names axes of the first. Of a scalar, the kernels ignore them."""
    indexed_by(1)(op)
    if shape := _shape(op.input):
        for axis in _integers(op.operands[1]) or ():
            _axis(axis, len(shape))


def tiles(op: Any) -> None:
    keeps_elements(op)
    indexed_by(1)(op)
    counts, shape = _integers(op.multiples), _shape(op.input)
    if counts and min(counts) < 0:
        raise VerifyException(f"cannot repeat its input {counts} times")
    if counts is not None and shape is not None:
        _one_for_each_axis(op, "multiples")
        _gives(op.output, [length * count if length >= 0 else -1 for length, count in zip(shape, counts, strict=True)])


def pads(op: Any) -> None:
    gives_elements_of(0, *range(2, len(op.operands)))(op)
    shape, rows = _shape(op.input), _shape(op.padding)
    if shape is not None and rows and rows[0] not in (-1, len(shape)):
        raise VerifyException(f"needs a row of 'padding' for each axis of {op.input.type}, but has {rows[0]}")
    if rows and rows[0] > 5:
        raise VerifyException(f"pads at most 5 axes, not {rows[0]}")


def gathers(op: Any) -> None:
    keeps_elements(op)
    if len(_shape(op.params) or ()) > 1 and element_type(op.params.type) == STRING:
        raise VerifyException(f"takes strings only from a vector, not from {op.params.type}")


def concatenates(op: Any) -> None:
    if not op.values:
        raise VerifyException("needs at least one operand")
    keeps_elements(op)
    if (result := _shape(op.output)) is None:
        return
    axis, shapes = _axis(op.option("axis"), len(result), "result"), list(map(_shape, op.values))
    across = _with_length(result, axis, -1)
    for shape in shapes:
        if clash(shape, across):
            raise VerifyException(f"cannot join {list(shape or ())} along axis {axis} into {list(across)}")
        if shape is not None and across.count(-1) > 1:
            across = _with_length(tuple(map(max, across, shape)), axis, -1)
    lengths = [shape[axis] if shape else -1 for shape in shapes]
    if min(lengths) >= 0 and result[axis] not in (-1, sum(lengths)):
        raise VerifyException(f"joins {sum(lengths)} elements along axis {axis}, but its result has {result[axis]}")


def packs(op: Any) -> None:
    _counted(op, op.values, "operands", "values_count")
    keeps_elements(op)
    first = op.values[0]
    if (shape := _shape(first)) is not None:
        _axis(op.option("axis"), len(shape) + 1, "result")
    for value in op.values:
        if clash(_shape(value), shape):
            raise VerifyException(f"needs operands of one shape, not {first.type} and {value.type}")


def unpacks(op: Any) -> None:
    _counted(op, op.outputs, "results", "num")
    if (shape := _shape(op.input)) is None:
        return
    axis = _axis(op.option("axis"), len(shape))
    for result in op.outputs:
        _gives(result, shape[:axis] + shape[axis + 1 :])


def _split_along(op: Any) -> tuple[Shape, int] | None:
    """The shape that is split, and the axis, if both are known."""
    _counted(op, op.outputs, "results", "num_splits")
    if _shape(op.split_dim) not in ((), (1,)):
        raise VerifyException(f"needs one number for 'split_dim', not {op.split_dim.type}")
    shape, axes = _shape(op.value), _integers(op.split_dim)
    return None if shape is None or axes is None else (shape, _axis(axes[0], len(shape)))


def splits_evenly(op: Any) -> None:
    if (found := _split_along(op)) is None:
        return
    shape, axis = found
    if shape[axis] < 0:
        return
    length, rest = divmod(shape[axis], len(op.outputs))
    if rest:
        raise VerifyException(
            f"cannot split the {shape[axis]} elements along axis {axis} in {len(op.outputs)} equal parts"
        )
    for result in op.outputs:
        _gives(result, _with_length(shape, axis, length))


def splits_by_sizes(op: Any) -> None:
    found, sizes = _split_along(op), _integers(op.size_splits)
    if _shape(op.size_splits) is None or _shape(op.split_dim) != ():
        raise VerifyException("needs a vector of known rank for 'size_splits', and a scalar for 'split_dim'")
    if sizes is None:
        return
    if len(sizes) != len(op.outputs) or min(sizes) < -1 or sizes.count(-1) > 1:
        raise VerifyException(f"needs a size for each result, of which one may be -1 for the rest, not {sizes}")
    if found is None or (length := found[0][found[1]]) < 0:
        return
    shape, axis = found
    rest = length - sum(size for size in sizes if size >= 0)
    if rest < 0 or (rest and -1 not in sizes):
        raise VerifyException(f"cannot split the {length} elements along axis {axis} in parts of {sizes}")
    for result, size in zip(op.outputs, sizes, strict=True):
        _gives(result, _with_length(shape, axis, rest if size < 0 else size))


def multiplies_rows(op: Any) -> None:
    weights, size = _shape(op.filter), _size(op.input)
    if not weights or size is None or min(weights) <= 0:
        return
    rows, rest = divmod(size, weights[1])
    if rest:
        raise VerifyException(f"cannot cut its input, {op.input.type}, into rows of {weights[1]} to match its filter")
    if op.option("weights_format") == "DEFAULT" and op.outputs and _size(op.output) not in (None, rows * weights[0]):
        raise VerifyException(f"must give {rows} rows of {weights[0]}, not {op.output.type}")


def multiplies_matrices(op: Any) -> None:
    x, y = _shape(op.x), _shape(op.y)
    if x is not None and y is not None:
        rows, columns = x[-1 if op.option("adj_x") else -2], y[-2 if op.option("adj_y") else -1]
        _gives(op.output, [*broadcast(x[:-2], y[:-2]), rows, columns])


def convolves(op: Any) -> None:
    ranks = [len(shape) for shape in (_shape(op.input), _shape(op.filter)) if shape is not None]
    if len(ranks) == 2 and ranks != [4, 4]:
        raise VerifyException(f"needs an input and a filter of rank 4, not {ranks[0]} and {ranks[1]}")


def convolves_back(op: Any) -> None:
    gives_elements_of(2)(op)
    if (count := _size(op.output_shape)) is not None and count <= _MOST_INDICES:
        _gives(op.output, _integers(op.output_shape) or [-1] * count)


def convolves_volumes(inputs_axis: int, outputs_axis: int) -> Rule:
    """These axes of the filter count the channels."""

    def rule(op: Any) -> None:
        gives_elements_of(len(op.operands) - 1, op.spec.operands.index("input"))(op)
        given, weights = _shape(op.input), _shape(op.filter)
        if given and weights and clash(given[-1:], [weights[inputs_axis]]):
            raise VerifyException(f"has a filter for {weights[inputs_axis]} channels, but its input has {given[-1]}")
        if weights and weights[outputs_axis] >= 0 and _size(op.bias) not in (None, weights[outputs_axis]):
            raise VerifyException(f"needs a bias for each of {weights[outputs_axis]} channels, not {op.bias.type}")

    return rule


def steps_cells(op: Any) -> None:
    given, weights = static_shape(op.input.type), static_shape(op.input_to_output_weights.type)
    if not given or not weights:
        return
    cells = weights[0]
    if weights != (cells, given[-1]):
        raise VerifyException(f"needs weights for the {given[-1]} features of its input, not {list(weights)}")
    norm = op.forget_layer_norm_coefficients
    if not is_absent(norm) and clash(_shape(norm), [cells]):
        raise VerifyException(f"needs a layer norm coefficient for each of its {cells} cells, not {norm.type}")
