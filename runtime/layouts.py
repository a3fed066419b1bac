"""What the axes of a user's array mean for an input."""

from typing import NamedTuple

from qopt.runtime.ports import Port

Shape = tuple[int, ...]


class Layout(NamedTuple):
    sequences: int
    steps: int
    step: Shape
    """The input's shape at each step."""
    omitted: int = 0
    """How many of its first axes, all of size one, the array leaves out."""
    is_constant: bool = False
    """Whether the array is just one value of the input, with no axis for steps."""


def find_layout(port: Port, shape: Shape) -> Layout | None:
    """The reading of an array that leaves out fewest of the input's axes."""
    for omitted in range(_optional_axes(port) + 1):
        for leading in (2, 1):
            step = (1,) * omitted + shape[leading:]
            if len(shape) >= leading and _fits(port, step):
                sequences, steps = (1, *shape[:leading])[-2:]
                is_constant = sequences * steps == 1 and len(shape) <= len(step)
                return Layout(sequences, steps, step, omitted, is_constant)
    step = step_shape(port, shape)
    return None if step is None else Layout(1, 1, step, len(step) - len(shape), is_constant=True)


def step_shape(port: Port, shape: Shape) -> Shape | None:
    """The input's shape, if the array is one value for it."""
    omitted = len(port.shape) - len(shape)
    step = (1,) * omitted + shape
    return step if omitted <= _optional_axes(port) and _fits(port, step) else None


def other_reading(port: Port, shape: Shape, layout: Layout) -> str | None:
    """What else an array could mean, if an axis of the input that may be resized could also count steps."""
    declared = port.declared_shape[layout.omitted :]
    if len(shape) != len(declared) + 1 or declared[:1] != (-1,) or shape[1] == port.shape[layout.omitted]:
        return None
    size, tail = shape[1], "".join(f", {length}" for length in shape[2:])
    axis = "length" if layout.omitted else "batch"
    return (
        f"the data for input {port} could be sequences of {size} steps, or steps with a {axis} of {size}; reshape it "
        f"to [sequences, steps, {'1, ' * layout.omitted}{axis}{tail}], with a {axis} of 1 if each row is a sequence"
    )


def _optional_axes(port: Port) -> int:
    """The batch axis, if it may be one, and any axes of size one that follow it."""
    declared = port.declared_shape
    count = 1 if len(declared) > 1 and declared[0] == -1 else 0
    while count < len(declared) and declared[count] == 1:
        count += 1
    return count


def _fits(port: Port, shape: Shape) -> bool:
    declared = port.declared_shape
    return len(shape) == len(declared) and all(
        wanted in (-1, size) for wanted, size in zip(declared, shape, strict=True)
    )
