"""The names that MLIR gives values when it prints them."""

from xdsl.dialects.builtin import IntegerAttr, IntegerType
from xdsl.ir import Block, Operation, Region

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
                if op.name == CONSTANT:
                    word = stem = _constant_name(op)
                    while word in self._taken:
                        word, clash = f"{stem}_{clash}", clash + 1
                    self._taken.add(word)
                    words.append(word)
                    values.update(dict.fromkeys(map(id, op.results), f"%{word}"))
                elif op.results:
                    for result in op.results:
                        values[id(result)] = f"%{number}#{result.index}" if len(op.results) > 1 else f"%{number}"
                    number += 1
        for nested in inner:
            self._name_region(nested, number, argument, clash)
        self._taken.difference_update(words)


def _constant_name(op: Operation) -> str:
    value = op.properties.get("value")
    if not isinstance(value, IntegerAttr):
        return "cst"
    if not isinstance(value.type, IntegerType):
        return f"c{value.value.data}"
    return str(bool(value.value.data)).lower() if value.type.bitwidth == 1 else f"c{value.value.data}_{value.type}"
