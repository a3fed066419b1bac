"""Steps a module on each runtime, with real values in and out."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from on_litert import flatbuffer
from tflite_micro.python.tflite_micro import runtime as tflite_micro

from qopt.dialects.quant import params_of
from qopt.dialects.tfl.interface import main_function

RUNTIMES = "builtin", "xnnpack", "micro"


def _micro(model, count):
    interpreter = tflite_micro.Interpreter.from_bytes(model, arena_size=1 << 20)

    def step(inputs):
        for index, value in enumerate(inputs):
            interpreter.set_input(value, index)
        interpreter.invoke()
        return [interpreter.get_output(index) for index in range(count)]

    return step


def _litert(model, kernels):
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()

    def step(inputs):
        for port, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

    return step


def run_steps(module, runtime, steps):
    """For each output, its values at all `steps`, each of which is a list of inputs."""
    signature, model = main_function(module).function_type, flatbuffer(module)
    inputs, outputs = ([params_of(type_) for type_ in types] for types in (signature.inputs, signature.outputs))
    if runtime == "micro":
        step = _micro(model, len(outputs))
    else:
        kernels = OpResolverType.AUTO if runtime == "xnnpack" else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        step = _litert(model, kernels)
    results = []
    for values in steps:
        stored = step([params.quantize(x) if params else x for params, x in zip(inputs, values, strict=True)])
        results.append([params.dequantize(y) if params else y for params, y in zip(outputs, stored, strict=True)])
    return [np.array(output) for output in zip(*results, strict=True)]
