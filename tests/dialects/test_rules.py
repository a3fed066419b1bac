"""Each rule of the catalogue, on an op that keeps it and on small changes that break it."""

import re

import pytest

from qopt.api import parse
from qopt.dialects.errors import QoptError

NONE = 'fused_activation_function = "NONE"'
ROWS = f'{NONE}, keep_num_dims = false, weights_format = "DEFAULT"'
STRIDES = 'padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32'
VOLUMES = ", ".join([NONE, STRIDES, "stride_d = 1 : i32", *(f"dilation_{axis}_factor = 1 : i32" for axis in "dhw")])
POOL = f"{NONE}, {STRIDES}, filter_height = 1 : i32, filter_width = 1 : i32"
CORNERS = "align_corners = false"
LSTM = "1x3 4x3 4x3 4x3 {} 4x4 4x4 4x4 4x4 none none none 4 4 4 4 none none 1x4 1x4 none {} none none -> 1x4"


def axis(number):
    return f"axis = {number} : i32"


def type_of(word):
    """`2x3` is a tensor of floats, `.` a scalar, and `2xi32` has its elements' type."""
    if word == "none":
        return word
    return f"tensor<{word}>" if re.search("[a-wyz]", word) else "tensor<f32>" if word == "." else f"tensor<{word}xf32>"


def text_of(name, signature, options=""):
    """An op on arguments of these types. An operand such as `=[1,0]` is a constant."""
    operands, results = (side.split() for side in signature.split("->"))
    arguments, constants, types = [], "", []
    for index, word in enumerate(operands):
        if word.startswith("="):
            types.append(f"tensor<{word.count(',') + 1}xi32>" if "[" in word else "tensor<i32>")
            constants += f"%a{index} = arith.constant dense<{word[1:]}> : {types[-1]}\n"
        else:
            types.append(type_of(word))
            arguments.append(f"%a{index}: {types[-1]}")
    names, regions = ", ".join(f"%a{index}" for index in range(len(types))), "({})" if name == "lstm" else ""
    op = f'"tfl.{name}"({names}) {regions} {{{options}}} : ({", ".join(types)}) -> ({", ".join(map(type_of, results))})'
    return f"func.func @f({', '.join(arguments)}) {{\n{constants}{op}\nreturn\n}}"


VALID = [
    ("transpose", "2x3 =[1,0] -> 3x2"),
    ("transpose", "2x?x4 =[-1,0,1] -> 4x?x5"),
    ("transpose", "* ?xi64 -> 7"),
    ("slice", "4x? =[1,9] =[-1,5] -> 3x5"),
    ("slice", "4 =[4] =[0] -> 0"),
    ("tile", "2x? =[3,2] -> 6x?"),
    ("sum", "2x3 =[-2,1] -> .", "keep_dims = false"),
    ("sum", ". =[0] -> .", "keep_dims = false"),
    ("split", "=-1 2x6 -> 2x3 ?x3", "num_splits = 2 : i32"),
    ("split", "=[0] ? -> 1 2", "num_splits = 2 : i32"),
    ("split_v", "6 =[-1,2] =0 -> 4 2", "num_splits = 2 : i32"),
    ("pack", "2x? ?x3 -> 2x3x2", f"{axis(-1)}, values_count = 2 : i32"),
    ("unpack", "2x3 -> 3 ?", f"{axis(0)}, num = 2 : i32"),
    ("concatenation", "1x? 1x3 * -> ?x?", f"{axis(0)}, {NONE}"),
    ("gather", "5x2 3xi32 -> 3x2", axis(0)),
    ("reshape", "6 =[-1,2] -> 3x2"),
    ("padv2", "2x3 2x2xi32 . -> 4x5"),
    ("select_v2", "3x1xi1 1x4 . -> 3x4"),
    ("fully_connected", "2x5x3 4x3 none -> 10x4", ROWS),
    ("batch_matmul", "5x1x3x2 7x3x4 -> 5x7x2x4", "adj_x = true"),
    ("transpose_conv", "=[1,4,4,2] 2x1x1x3 1x4x4x3 none -> 1x4x4x2", f"{NONE}, {STRIDES}"),
    ("conv_3d", "1x2x2x2x3 1x1x1x3x4 4 -> *", VOLUMES),
    ("conv_3d_transpose", "5xi32 1x1x1x4x3 1x2x2x2x3 4 -> *", VOLUMES),
    ("prelu", "1x2x3 1x3 -> 1x2x3"),
    ("resize_bilinear", "1x2x2x3 ?xi32 -> *", CORNERS),
    ("lstm", LSTM.format("4x3", "4"), NONE),
]

INVALID = {
    "'perm' that names each axis once, not [1, 1]": ("transpose", "2x3 =[1,1] -> 7x7"),
    "'perm' that names each axis once, not [0, 2]": ("transpose", "2x3 =[0,2] -> 2x3"),
    "must give the shape [3, 2], not tensor<7x7xf32>": ("transpose", "2x3 =[1,0] -> 7x7"),
    "a number in 'perm' for each axis of tensor<2x3xf32>, but has 3": ("transpose", "2x3 3xi32 -> *"),
    "needs rank 1 for its operand 'perm'": ("transpose", "2x3 1x2xi32 -> *"),
    "needs integers for its operand 'perm'": ("transpose", "2x3 2 -> *"),
    "a number in 'begin' for each axis": ("slice", "4x4 =[0] 2xi32 -> *"),
    "a number in 'size' for each axis": ("slice", "4x4 2xi32 =[1] -> *"),
    "needs integers for its operand 'begin'": ("slice", "4 1 =[1] -> *"),
    "needs integers for its operand 'axis'": ("mean", "4 1 -> *", "keep_dims = false"),
    "has axis 2, but its operand has rank 2": ("sum", "2x3 =[0,2] -> *", "keep_dims = false"),
    "cannot repeat its input [-1] times": ("tile", "2 =[-1] -> *"),
    "must give the shape [6], not tensor<4xf32>": ("tile", "2 =[3] -> 4"),
    "cannot begin before the first element": ("slice", "4 =[-1] =[1] -> *"),
    "needs sizes that are -1, for all the rest, or more": ("slice", "4 =[0] =[-2] -> *"),
    "reads up to 5 along axis 0, which has 4 elements": ("slice", "4 =[3] =[2] -> 2"),
    "reads up to 6 along axis 0": ("slice", "4 =[6] =[-1] -> *"),
    "needs at least one result": ("split", "=0 4 ->", "num_splits = 0 : i32"),
    "needs one number for 'split_dim'": ("split", "=[0,0] 4 -> 4", "num_splits = 1 : i32"),
    "has axis 1, but its operand has rank 1": ("split", "=1 4 -> 4", "num_splits = 1 : i32"),
    "cannot split the 5 elements along axis 0 in 2 equal parts": ("split", "=0 5 -> 2 3", "num_splits = 2 : i32"),
    "must give the shape [2], not tensor<3xf32>": ("split", "=0 4 -> 2 3", "num_splits = 2 : i32"),
    "a scalar for 'split_dim'": ("split_v", "4 =[4] =[0] -> 4", "num_splits = 1 : i32"),
    "a size for each result, of which one may be -1": ("split_v", "4 =[-1,-1] =0 -> 2 2", "num_splits = 2 : i32"),
    "for the rest, not [4]": ("split_v", "4 =[4] =0 -> 2 2", "num_splits = 2 : i32"),
    "the 4 elements along axis 0 in parts of [1, 2]": ("split_v", "4 =[1,2] =0 -> 1 2", "num_splits = 2 : i32"),
    "in parts of [5, -1]": ("split_v", "4 =[5,-1] =0 -> 5 ?", "num_splits = 2 : i32"),
    "must give the shape [3], not tensor<2xf32>": ("split_v", "4 =[1,-1] =0 -> 1 2", "num_splits = 2 : i32"),
    "needs operands of one shape": ("pack", "2 3 -> *", f"{axis(0)}, values_count = 2 : i32"),
    "has axis 2, but its result has rank 2": ("pack", "2 -> *", f"{axis(2)}, values_count = 1 : i32"),
    "has axis 0, but its operand has rank 0": ("unpack", ". -> .", f"{axis(0)}, num = 1 : i32"),
    "must give the shape [3], not tensor<1x3xf32>": ("unpack", "1x3 -> 1x3", f"{axis(0)}, num = 1 : i32"),
    "cannot join [1, 3] along axis 0 into [-1, 2]": ("concatenation", "1x2 1x3 -> ?x?", f"{axis(0)}, {NONE}"),
    "needs rank 1 or more for its operand 'params'": ("gather", ". 1xi32 -> *", axis(0)),
    "takes strings only from a vector": ("gather", "2x2x!tf_type.string 1xi32 -> *x!tf_type.string", axis(0)),
    "can work out only one length": ("reshape", "6 =[-1,-1] -> *"),
    "a row of 'padding' for each axis": ("pad", "2x3 3x2xi32 -> *"),
    "pads at most 5 axes": ("pad", "* 6x2xi32 -> *"),
    "element type of its operand, i32, but gives f32": ("padv2", "2 1x2xi32 i32 -> *"),
    "element type of its operand, f16, but gives f32": ("neg", "2xf16 -> 2"),
    "needs i1 for its operand 'condition'": ("select", "2xi32 2 2 -> 2"),
    "needs operands of one element type, not f32 and i32": ("select", "2xi1 2 2xi32 -> 2"),
    "broadcast-compatible shapes: [3] and [4]": ("select_v2", "3xi1 1 4 -> *"),
    "needs floats or quantized values for its operand 'x'": ("cos", "2xi32 -> 2xi32"),
    "needs complex numbers": ("complex_abs", "2 -> 2"),
    "needs rank 0 for its operand 'limit'": ("range", ". 1 . -> ?"),
    "needs rank 4 for its operand 'input'": ("max_pool_2d", "2x2 -> *", POOL),
    "needs 2 elements along axis 0 of 'size'": ("resize_bilinear", "1x2x2x3 3xi32 -> *", CORNERS),
    "needs 4 elements along axis 1 of 'boxes'": ("non_max_suppression_v4", "3x2 3 i32 . . -> ?xi32 i32"),
    "must give 2 rows of 4": ("fully_connected", "2x3 4x3 none -> 1x4", ROWS),
    "must give the shape [2, 4]": ("batch_matmul", "2x3 3x4 -> 2x3"),
    "broadcast-compatible shapes: [2] and [3]": ("batch_matmul", "2x1x1 3x1x1 -> *"),
    "the shape [1, 4, 4, 2]": ("transpose_conv", "=[1,4,4,2] 2x1x1x3 1x4x4x3 none -> 1x4x4x3", f"{NONE}, {STRIDES}"),
    "has a filter for 3 channels, but its input has 5": ("conv_3d", "1x2x2x2x5 1x1x1x3x4 none -> *", VOLUMES),
    "needs a bias for each of 4 channels": ("conv_3d", "1x2x2x2x3 1x1x1x3x4 3 -> *", VOLUMES),
    "needs weights for the 3 features of its input": ("lstm", LSTM.format("4x2", "none"), NONE),
    "a layer norm coefficient for each of its 4 cells": ("lstm", LSTM.format("4x3", "3"), NONE),
}


@pytest.mark.parametrize("case", VALID, ids=lambda case: case[0])
def test_what_fits_is_accepted(case):
    assert any(op.name == f"tfl.{case[0]}" for op in parse(text_of(*case)).walk())


@pytest.mark.parametrize("message", INVALID)
def test_what_does_not_fit_is_refused_unless_marked(message):
    name, signature, *options = INVALID[message]
    with pytest.raises(QoptError, match=f"'tfl.{name}' op .*{re.escape(message)}"):
        parse(text_of(name, signature, *options))
    parse(text_of(name, signature, ", ".join([*options, "tfl.unverified"])))


@pytest.mark.parametrize(
    ("message", "op"),
    [
        (
            "has a condition that takes tensor<2xf32> where its body takes tensor<3xf32>",
            '"tfl.while"(%x) ({^a(%a:!f): "tfl.yield"() : () -> ()}, {^b(%b:tensor<3xf32>): "tfl.yield"() : () -> ()})'
            " : (!f) -> !f",
        ),
        ("ends in tfl.yield", '"tfl.control_node"() ({"my.end"() : () -> ()}) : () -> !tfl.control'),
        ("takes only operands of type", '"tfl.control_node"(%x) ({"tfl.yield"() : () -> ()}) : (!f) -> !tfl.control'),
        ("must give what its region yields", '"tfl.control_node"() ({"tfl.yield"(%x) : (!f) -> ()}) : () -> !f'),
        ("takes one operand", '"quant.scast"(%x, %x) : (!f, !f) -> !f'),
    ],
)
def test_regions_and_casts(message, op):
    with pytest.raises(QoptError, match=message):
        parse(f"!f = tensor<2xf32>\nfunc.func @f(%x: !f) {{\n{op}\nreturn\n}}")


def is_refused(text):
    try:
        parse(text)
    except QoptError:
        return True
    return False


def test_litert_verifier_tests(shared):
    chunks = re.split(r"(?m)^// -----.*$", (shared / "verifier" / "ops.mlir").read_text(encoding="utf-8"))
    assert [chunk for chunk in chunks if "expected-error" not in chunk and is_refused(chunk)] == []
    # Most of the rest list the types and ranks that one build of the runtime has kernels for.
    assert sum(is_refused(chunk) for chunk in chunks if "expected-error" in chunk) >= 127
