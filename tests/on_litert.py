"""Writes arrays as MLIR text, and runs modules on LiteRT."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from qopt.dialects.tensors import dense
from qopt.formats.flatbuffer import write_model

KERNELS = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.AUTO


def type_of(array):
    return str(dense(np.asarray(array)).type)


def constant(name, array):
    return f'%{name} = arith.constant dense<"0x{array.tobytes().hex()}"> : {type_of(array)}\n'


def flatbuffer(module):
    return b"".join(write_model(module))


def run_on_litert(module, *inputs):
    """Yields the outputs of LiteRT's own kernels, then those of XNNPACK."""
    model = flatbuffer(module)
    for kernels in KERNELS:
        interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
        ports = [port["index"] for port in interpreter.get_input_details()]
        for port, array in zip(ports, inputs, strict=True):
            interpreter.resize_tensor_input(port, np.shape(array), strict=True)
        interpreter.allocate_tensors()
        for port, array in zip(ports, inputs, strict=True):
            interpreter.set_tensor(port, np.asarray(array))
        interpreter.invoke()
        yield [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run_on_micro(module, *inputs):
    """TFLite Micro's first output, or None if it refuses the model."""
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    try:
        interpreter = runtime.Interpreter.from_bytes(flatbuffer(module), arena_size=1 << 24)
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
    except RuntimeError:
        return None
    return interpreter.get_output(0)
