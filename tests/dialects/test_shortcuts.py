"""Each use of xDSL's private names does what the public call does, and no other module has one."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import xdsl
from xdsl.context import Context
from xdsl.dialects import arith, test
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, NameLoc, NoneAttr, StringAttr, TensorType, f32, i8
from xdsl.ir import Block, Dialect, Operation, Region
from xdsl.parser import Parser
from xdsl.rewriter import Rewriter

from qopt.api import parse
from qopt.dialects import shortcuts, tfl
from qopt.dialects.arith import constant
from qopt.dialects.opaque import opaque_op_class
from qopt.dialects.operation import set_operand
from qopt.dialects.tensors import dense

ROOT = Path(__file__).parents[2]
VECTOR = TensorType(f32, [2])
OURS = opaque_op_class("test.op")


def test_attributes_equal_those_that_are_checked():
    assert shortcuts.unchecked(StringAttr, data="a") == StringAttr("a")
    made = shortcuts.changed(VECTOR, element_type=i8)
    assert (made, hash(made), VECTOR.element_type) == (TensorType(i8, [2]), hash(TensorType(i8, [2])), f32)


def test_keeping_dimensions_leaves_the_type_as_it_was():
    type_, fresh = (TensorType(f32, [3, DYNAMIC_INDEX]) for _ in range(2))
    assert [shortcuts.dimensions(type_.shape) for _ in range(2)] == [(3, -1)] * 2
    assert (type_, hash(type_), str(type_)) == (fresh, hash(fresh), str(fresh))


def test_create_sets_all_that_xdsl_sets():
    block, location = Block(arg_types=[VECTOR, f32]), NameLoc(StringAttr("here"), NoneAttr())
    given = {"operands": block.args, "result_types": [f32, i8], "attributes": {"a": f32}, "location": location}
    ours = OURS.create(**given, regions=[Region()])
    theirs = Operation.create.__func__(OURS, **given, regions=[Region()])
    assert ours.is_structurally_equivalent(theirs)
    assert all(hasattr(ours, name) for name in vars(theirs))
    assert (ours.location, ours.result_types, ours.operand_types) == (location, (f32, i8), (VECTOR, f32))
    assert [(result.op, result.index) for result in ours.results] == [(ours, 0), (ours, 1)]
    assert isinstance(ours, Operation) and not isinstance(ours, tfl.TflOp) and ours != theirs

    value = dense(np.ones(2, np.float32))
    assert constant(value).is_structurally_equivalent(arith.ConstantOp(value))


def edited_at_random(op_class, seed):
    """Who uses what, and in which order, after a series of edits through public names."""
    random, block = np.random.default_rng(seed), Block(arg_types=[f32] * 3)

    def some():
        return [block.args[index] for index in random.integers(3, size=3)]

    block.add_ops(ops := [op_class.create(operands=some()) for _ in range(4)])
    for _ in range(20):
        op, kind = ops[random.integers(4)], random.integers(4)
        if kind == 0:
            op.operands = some()
        elif kind == 1:
            some()[0].replace_uses_with_if(some()[0], lambda use: use.index == 1)
        else:
            op.operands[int(random.integers(3))] = some()[0]
    block.erase_op(ops.pop())
    for value in block.args:
        assert shortcuts.uses(value) == list(value.uses)
        assert all(shortcuts.operand_uses(use.operation)[use.index] is use for use in value.uses)
    uses = [[(ops.index(use.operation), use.index) for use in value.uses] for value in block.args]
    return uses, [[value.index for value in op.operands] for op in ops]


@pytest.mark.parametrize("seed", range(10))
def test_operands_are_edited_as_in_xdsl(seed):
    assert edited_at_random(OURS, seed) == edited_at_random(test.TestOp, seed)


def test_set_operand_leaves_an_op_of_xdsl_as_its_own_assignment_does():
    first, second = Block(arg_types=[f32, i8]).args
    ours, theirs = test.TestOp([first, first]), test.TestOp([first, first])
    set_operand(ours, 1, second)
    theirs.operands[1] = second
    assert ours.ops.types == theirs.ops.types == (f32, i8)
    assert [(use.operation, use.index) for use in second.uses] == [(theirs, 1), (ours, 1)]


def test_set_type_does_what_the_rewriter_does():
    ours, theirs = (parse('%0 = "a.b"() : () -> f32\n"a.c"(%0) : (f32) -> ()') for _ in range(2))
    shortcuts.set_type(ours.ops.first.results[0], i8)
    Rewriter.replace_value_with_new_type(theirs.ops.first.results[0], i8)
    assert ours.is_structurally_equivalent(theirs)


@pytest.mark.parametrize(("count", "index"), [(0, 0), (2, 0), (2, 1), (2, 2)])
def test_link_does_what_insertion_does(count, index):
    block = Block([OURS.create() for _ in range(count)])
    ends, new = [None, *block.ops, None], OURS.create()
    shortcuts.link(block, ends[index], new, ends[index + 1])
    expected = [*ends[1 : index + 1], new, *ends[index + 1 : -1]]
    assert (list(block.ops), list(reversed(block.ops)), new.parent) == (expected, expected[::-1], block)


def test_ops_in_walks_in_order():
    def nested(depth):
        blocks = [[Block([nested(depth - 1) for _ in range(count)]) for count in (2, 0, 1)] for _ in range(2 * depth)]
        return OURS.create(regions=[Region(each) for each in blocks])

    module = ModuleOp([nested(2), nested(0), nested(1)])
    assert shortcuts.ops_in(module) == list(module.walk())[1:]


def test_a_short_name_before_a_generic_op_reads_as_a_quoted_one():
    context = Context()
    context.load_dialect(Dialect("tfl", [tfl.PowOp]))
    rest = "(%a, %a) {note} : (tensor<f32>, tensor<f32>) -> tensor<1xf32> }"
    bare, quoted = (
        Parser(context, f"{{ ^bb(%a: tensor<f32>): %0 = {name}{rest}").parse_region()
        for name in ("tfl.pow", '"tfl.pow"')
    )
    assert bare.is_structurally_equivalent(quoted)


def private_names_of_xdsl():
    folder = Path(inspect.getfile(xdsl)).parent
    files = [
        *folder.glob("*.py"),
        *(file for part in ("ir", "irdl", "parser", "utils") for file in (folder / part).glob("*.py")),
    ]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    return set(re.findall(r"(?:\bself\.|\bdef |^    )(_[a-z]\w*)", source, re.MULTILINE))


def touches(file, private):
    nodes = [node for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))) if isinstance(node, ast.Attribute)]
    # A class may have a private name of its own that happens to be one of xDSL's too.
    own = {node.attr for node in nodes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"}
    own |= set(re.findall(r"def (_\w+)", file.read_text(encoding="utf-8")))
    return any(node.attr in private - own or ast.unparse(node) == "object.__new__" for node in nodes)


def test_only_two_modules_use_private_names():
    private = private_names_of_xdsl()
    assert {"_operands", "_type", "_next_op", "_resume_from"} <= private
    layers = [folder for folder in ROOT.iterdir() if (folder / "__init__.py").exists()]
    files = [file for layer in layers for file in layer.rglob("*.py") if file.parent != ROOT / "formats" / "text"]
    assert {file.relative_to(ROOT).as_posix() for file in files if touches(file, private)} == {
        "dialects/operation.py",
        "dialects/shortcuts.py",
    }
