"""Random calibrated float graphs with variables, as MLIR text."""

import random
import re
from math import prod

ACTIVATION = 'fused_activation_function = "NONE"'
WINDOW = f'{ACTIVATION}, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32'
DILATION = "dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32"
MASKS = ", ".join(f"{name}_mask = 0 : i32" for name in ("begin", "ellipsis", "end", "new_axis", "shrink_axis"))
HANDLE = "tensor<*x!tf_type.resource>"
UNARY = {
    **dict.fromkeys(("tanh", "logistic", "log_softmax", "relu", "relu6", "abs", "exp", "rsqrt", "hard_swish"), ""),
    **dict.fromkeys(("sin", "neg", "elu", "square"), ""),
    "softmax": "beta = 1.0 : f32",
    "leaky_relu": "alpha = 0.25 : f32",
    "l2_normalization": ACTIVATION,
    "max_pool_2d": f"filter_height = 2 : i32, filter_width = 1 : i32, {WINDOW}",
    "average_pool_2d": f"filter_height = 2 : i32, filter_width = 1 : i32, {WINDOW}",
}
BINARY = {
    **dict.fromkeys(("add", "sub", "mul", "div"), ACTIVATION),
    **dict.fromkeys(("maximum", "minimum", "squared_difference", "pow"), ""),
}


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{length}x' for length in shape)}{element}>"


FRAME = tensor((1, 2, 2, 3))
DOUBLE = tensor((1, 4, 2, 3))


class Graph:
    """Every step takes frames and gives one, so steps combine freely.

    `calibrated` is the share of tensors with statistics. Without `addends`, no elementwise op reads a constant.
    """

    def __init__(self, seed, steps=10, calibrated=0.9, leave_out=(), largest_bias=1e6, addends=True):
        self.name, self.random = f"graph{seed}", random.Random(seed)
        self.calibrated, self.largest_bias, self.addends = calibrated, largest_bias, addends
        self.lines, self.types, self.constants, self.variables = [], {"%a": FRAME, "%b": FRAME}, {}, []
        self.frames = [self.observe("%a", always=True), self.observe("%b", always=True)]
        self.unused = []
        kinds = [name for name in dir(self) if name.startswith("step_") and name[5:] not in leave_out]
        for _ in range(steps):
            self.frames.append(getattr(self, self.random.choice(kinds))())
            self.unused.append(self.frames[-1])
        for handle in self.variables:
            self.op("assign_variable", [handle, self.frame()], [])
        outputs = self.unused or self.frames[-1:]
        types = ", ".join([FRAME] * len(outputs))
        head = f"func.func @{self.name}(%a: {FRAME}, %b: {FRAME}) -> ({types}) {{"
        self.text = "\n  ".join([head, *self.lines, f"return {', '.join(outputs)} : {types}"]) + "\n}\n"

    def op(self, name, operands, types, properties=""):
        results = [f"%v{len(self.types) + index}" for index in range(len(types))]
        signature = f"({', '.join(self.types[operand] for operand in operands)}) -> ({', '.join(types)})"
        self.types.update(zip(results, types, strict=True))
        call = f'"{name if "." in name else "tfl." + name}"({", ".join(operands)}) {{{properties}}} : {signature}'
        self.lines.append((f"{', '.join(results)} = {call}" if results else call) + f' loc("{self.name}")')
        return results

    def observe(self, value, always=False):
        if not always and self.random.random() > self.calibrated:
            return value
        low, high = self.random.choice((0, 0.5, -1, -self.random.uniform(0, 5))), self.random.uniform(0.6, 6)
        stats = f"layerStats = dense<[{low:.3f}, {high:.3f}]> : tensor<2xf32>"
        return self.op("quantfork.stats", [value], [self.types[value]], stats)[0]

    def compute(self, name, operands, properties="", type_=FRAME):
        return self.observe(self.op(name, operands, [type_], properties)[0])

    def frame(self):
        value = self.random.choice(self.frames[-4:] if self.random.random() < 0.7 else self.frames)
        self.unused = [other for other in self.unused if other != value]
        return value

    def integers(self, values, shape=None):
        type_ = tensor((len(values),) if shape is None else shape, "i32")
        return self.op("pseudo_const", [], [type_], f"value = dense<{values}> : {type_}")[0]

    def floats(self, *shape, size=1.0):
        """A constant, which other ops may share."""
        if shape not in self.constants or self.random.random() < 0.6:
            values = [f"{self.random.uniform(-size, size):.4e}" for _ in range(prod(shape))]
            for length in reversed(shape):
                values = [f"[{', '.join(values[i : i + length])}]" for i in range(0, len(values), length)]
            value = f"value = dense<{values[0]}> : {tensor(shape)}"
            self.constants[shape] = self.op("pseudo_const", [], [tensor(shape)], value)[0]
        return self.constants[shape]

    def bias(self):
        return self.floats(3, size=self.random.choice((1, 1, 1, self.largest_bias)))

    def frame_or_constant(self):
        return self.floats(1, 2, 2, 3) if self.random.random() < 0.25 else self.frame()

    def join(self, first, second):
        return self.compute("concatenation", [first, second], f"axis = 1 : i32, {ACTIVATION}", DOUBLE)

    def tail(self, double):
        bounds = [self.integers(values) for values in ([0, 2, 0, 0], [1, 4, 2, 3], [1, 1, 1, 1])]
        return self.compute("strided_slice", [double, *bounds], f"{MASKS}, offset = false")

    def handle(self):
        return self.op("var_handle", [], [HANDLE], f'container = "", shared_name = "state{len(self.types)}"')[0]

    def step_unary(self):
        name = self.random.choice(list(UNARY))
        return self.compute(name, [self.frame()], UNARY[name])

    step_another_unary = step_unary

    def step_binary(self):
        name = self.random.choice(list(BINARY))
        operands = [self.frame(), self.frame_or_constant() if self.addends else self.frame()]
        return self.compute(name, self.random.sample(operands, 2), BINARY[name])

    step_another_binary = step_binary

    def step_convolution(self):
        if self.random.random() < 0.5:
            return self.compute(
                "conv_2d", [self.frame(), self.floats(3, 1, 1, 3), self.bias()], f"{DILATION}, {WINDOW}"
            )
        properties = f"depth_multiplier = 1 : i32, {DILATION}, {WINDOW}"
        return self.compute("depthwise_conv_2d", [self.frame(), self.floats(1, 2, 1, 3), self.bias()], properties)

    def step_dense(self):
        bias = self.bias() if self.random.random() < 0.7 else self.op("no_value", [], ["none"], "value")[0]
        properties = f'{ACTIVATION}, keep_num_dims = true, weights_format = "DEFAULT"'
        return self.compute("fully_connected", [self.frame(), self.floats(3, 3), bias], properties)

    def step_other_weights(self):
        kind = self.random.randrange(not self.addends, 3)
        if kind == 0:
            return self.compute("prelu", [self.frame(), self.floats(1, 1, 3)])
        if kind == 1:
            return self.compute("batch_matmul", [self.frame(), self.floats(3, 3)], "adj_x = false, adj_y = false")
        operands = [self.integers([1, 2, 2, 3]), self.floats(3, 1, 1, 3), self.frame(), self.bias()]
        return self.compute("transpose_conv", operands, WINDOW)

    def step_movement(self):
        kind = self.random.randrange(3)
        if kind == 0:
            return self.compute("transpose", [self.frame(), self.integers([0, 2, 1, 3])])
        if kind == 1:
            padding = self.integers([[0, 0], [2, 0], [0, 0], [0, 0]], (4, 2))
            return self.tail(self.compute("pad", [self.frame(), padding], type_=DOUBLE))
        flat = self.compute("reshape", [self.frame(), self.integers([12])], type_=tensor([12]))
        return self.compute("reshape", [flat, self.integers([1, 2, 2, 3])])

    def step_reduction(self):
        name, operands = self.random.choice(("mean", "sum", "reduce_max")), [self.frame(), self.integers([1])]
        reduced = self.compute(name, operands, "keep_dims = true", tensor((1, 1, 2, 3)))
        return self.compute("sub", [self.frame(), reduced], ACTIVATION)

    def step_split(self):
        operands = [self.integers(1, ()), self.join(self.frame(), self.frame_or_constant())]
        first, second = map(self.observe, self.op("split", operands, [FRAME, FRAME], "num_splits = 2 : i32"))
        self.frames.append(first)
        self.unused.append(first)
        return second

    def step_selection(self):
        (less,) = self.op("less", [self.frame(), self.frame()], [tensor((1, 2, 2, 3), "i1")])
        return self.compute("select", [less, self.frame(), self.frame_or_constant()])

    def step_ring_buffer(self):
        handle = self.handle()
        newest = self.tail(self.join(self.compute("read_variable", [handle]), self.frame()))
        self.op("assign_variable", [handle, newest], [])
        return newest

    def step_state(self):
        """Reads a variable, which is assigned at the end."""
        if not self.variables or self.random.random() < 0.7:
            self.variables.append(self.handle())
        return self.compute("read_variable", [self.random.choice(self.variables)])


class AnnotatedGraph(Graph):
    """As after training with quantization: some tensors and constants pass through a `quant.fake_quant`."""

    def __init__(self, seed, dtype="i8", **options):
        self.dtype, self.declarations = dtype, {}
        super().__init__(seed, **options)
        self.text += "".join(self.declarations.values())

    def annotate(self, value, scales, zero_point=0, narrow=False, axis=0):
        attributes = (
            f'dtype = "{self.dtype if not narrow else "i8"}", narrow_range = {str(narrow).lower()}, '
            f"quantization_dimension = {axis} : i32, scale = dense<{scales}> : tensor<{len(scales)}xf32>, "
            f"zero_point = dense<{zero_point}> : tensor<{len(scales)}xi32>"
        )
        type_, result = self.types[value], f"%v{len(self.types)}"
        self.types[result] = type_
        name = "annotation_" + re.sub(r"\W", "", type_)
        self.declarations[name] = f"func.func private @{name}({type_}) -> {type_}\n"
        self.lines.append(
            f'{result} = stablehlo.composite "quant.fake_quant" {value} '
            f"{{composite_attributes = {{{attributes}}}, decomposition = @{name}}} : ({type_}) -> {type_}"
        )
        return result

    def observe(self, value, always=False):
        if not always and self.random.random() > self.calibrated:
            return value
        return self.annotate(value, [self.random.choice((0.0625, 0.125, 0.25))], self.random.choice((0, 0, -3)))

    def floats(self, *shape, size=1.0):
        value = super().floats(*shape, size=size)
        if len(shape) == 1 or self.random.random() < 0.2:
            return value
        per_channel = shape in ((3, 3), (3, 1, 1, 3)) and self.random.random() < 0.5
        return self.annotate(value, [0.01, 0.02, 0.03] if per_channel else [0.01], narrow=True)
