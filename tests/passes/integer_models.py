"""Builds small integer models by hand, and runs them."""

import numpy as np
from runtimes import run_steps
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from qopt.dialects.context import make_context
from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tensors import element_type, numpy_dtype, shape_of, tensor_type
from qopt.dialects.tfl import TflOp, interface
from qopt.dialects.verify import verify
from qopt.formats.flatbuffer import export_model, read_model
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.devices import integers
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.support.builder import Trace


class Graph:
    """Activations have `bits`, and span about -4 to 4 unless told."""

    def __init__(self, bits=8, seed=0):
        self.bits, self.random = bits, np.random.default_rng(seed)
        self.function = FuncOp("main", ((), ()))
        self.function.body.block.add_op(end := ReturnOp())
        self.trace = Trace(end)

    def element(self, peak=4.0, zero_point=5):
        zero_points = (zero_point if self.bits == 8 else 0,)
        return UniformType(QuantParams(Storage.of(self.bits), (peak / 2 ** (self.bits - 1),), zero_points))

    def input(self, *shape, element=None):
        type_, port = tensor_type(shape, element or self.element()), interface.Port(f"x{len(self.function.args)}")
        return self.trace(interface.add_input(self.function, type_, port))

    def ints(self, values):
        return self.trace.constant(values, np.int32)

    def op(self, name, operands, shape, element=None, **options):
        return self.trace.op(name, operands, shape, element or self.element(), **options)

    def weights(self, shape, axis=0, bits=8):
        """With their bias. An `axis` of None gives them one scale."""
        channels, most = shape[axis or 0], 2 ** (bits - 1) - 1
        count = 1 if axis is None else channels
        scales = self.random.uniform(0.5, 1, count) / most / np.sqrt(np.prod(shape) / channels)
        params = QuantParams(Storage.of(bits, narrow=True), scales, (0,) * count, axis)
        bias = Storage.of(32 if self.bits == 8 else 64), scales * self.element().data.scale, (0,) * count
        return (
            integers.constant(self.trace, self.random.integers(-most, most + 1, shape), params),
            integers.constant(self.trace, self.random.integers(-99, 99, channels), QuantParams(*bias, axis and 0)),
        )

    def window(self, name, x, filters, shape, axis=0, bits=8, stride=(1, 1), padding="VALID", **options):
        options |= {"stride_h": stride[0], "stride_w": stride[1], "padding": padding}
        weights, bias = self.weights(filters, axis, bits)
        operands = [self.ints(shape), weights, x, bias] if name == "transpose_conv" else [x, weights, bias]
        return self.op(name, operands, shape, **options)

    def module(self, outputs):
        for index, y in enumerate(outputs if isinstance(outputs, list) else [outputs]):
            interface.add_output(self.function, y.value, interface.Port(f"y{index}"))
        InitializeVariablesPass().apply(make_context(), module := ModuleOp([self.function]))
        return module


def rewritten(module, *passes):
    copy = read_model(bytes(export_model(module)))
    for step in passes:
        step.apply(make_context(), copy)
    verify(copy)
    return copy


def operators(module):
    return [op.builtin_name() for op in module.walk() if isinstance(op, TflOp) and op.builtin_name()]


def random_steps(module, count=6):
    random = np.random.default_rng(1)

    def one(type_):
        shape = shape_of(type_)
        if params_of(type_):
            return 1.5 * random.normal(size=shape)
        return random.integers(-1, 5, shape).astype(numpy_dtype(element_type(type_)))

    return [list(map(one, interface.main_function(module).function_type.inputs)) for _ in range(count)]


def assert_same_values(original, changed, runtimes=("builtin", "xnnpack", "micro")):
    """But for rounding."""
    signature, steps = interface.main_function(original).function_type, random_steps(original)
    assert interface.main_function(changed).function_type == interface.main_function(rewritten(original)).function_type
    wanted = run_steps(original, "builtin", steps)
    for runtime in runtimes:
        for type_, got, expected in zip(signature.outputs, run_steps(changed, runtime, steps), wanted, strict=True):
            params = params_of(type_)
            tolerance = 2.01 * params.scale * (4 if params.storage.bits == 16 else 1) if params else 0
            np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, err_msg=runtime)
