"""The names that MLIR gives values when it prints them."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, IntegerType
from xdsl.ir import Block, Operation, OpResult, Region

from qopt.dialects.tfl import ControlNodeOp

CONSTANT = "arith.constant"
"""Known by name, so that a text which has none does not wait for its dialect to load."""


class Names:
    """Numbers a region's values before those of the regions in it. Sibling regions reuse the same names."""

    def __init__(self, root: Operation) -> None:
        self.values: dict[int, str] = {}
        """By `id`, which is quicker than the hash of a value."""
        self.blocks: dict[Block, str] = {}
        self._taken: set[str] = set()
        for region in root.regions:
            self._name_region(region, 0, 0, 0)

    def _name_region(self, region: Region, number: int, argument: int, clash: int) -> None:
        values, words, inner = self.values, [], []
        for index, block in enumerate(region.blocks):
            self.blocks[block] = f"^bb{index}"
            for value in block.args:
                if index:
                    values[id(value)], number = f"%{number}", number + 1
                else:
                    values[id(value)], argument = f"%arg{argument}", argument + 1
            for op in block.ops:
                inner += op.regions
                for stem, results in _groups(op):
                    if stem is None:
                        word, number = str(number), number + 1
                    else:
                        word = stem
                        while word in self._taken:
                            word, clash = f"{stem}_{clash}", clash + 1
                        self._taken.add(word)
                        words.append(word)
                    for result in results:
                        values[id(result)] = f"%{word}#{result.index}" if len(results) > 1 else f"%{word}"
        for nested in inner:
            self._name_region(nested, number, argument, clash)
        self._taken.difference_update(words)


def _groups(op: Operation) -> list[tuple[str | None, Sequence[OpResult]]]:
    """The runs of results that share a name, each with the word for it, or None if it gets a number."""
    results = op.results
    if not results:
        return []
    if op.name == CONSTANT:
        return [(_constant_name(op), results)]
    if type(op) is not ControlNodeOp:
        return [(None, results)]
    return [("outputs", results[:-1]), ("control", results[-1:])] if len(results) > 1 else [("control", results)]


def _constant_name(op: Operation) -> str:
    value = op.properties.get("value")
    if not isinstance(value, IntegerAttr):
        return "cst"
    if not isinstance(value.type, IntegerType):
        return f"c{value.value.data}"
    return str(bool(value.value.data)).lower() if value.type.bitwidth == 1 else f"c{value.value.data}_{value.type}"
