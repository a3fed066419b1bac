"""Small streaming models, written as MLIR text, and ways to run the commands on them."""

import subprocess
import sys

import numpy as np
from on_litert import constant, flatbuffer

from qopt.formats import files

FRAME = "tensor<1x4xf32>"
HANDLE = "tensor<*x!tf_type.resource>"
PLAIN = '<{fused_activation_function = "NONE"}>'


def model(text):
    return flatbuffer(files.to_module(text, "model.mlir"))


def function(inputs, outputs, body, key="serving_default"):
    """Inputs and outputs map names to types. The value `%a` is `a` in the signature, and its tensor is `key_a:0`."""
    arguments = [
        f'%v{n}: {type_} {{tf_saved_model.index_path = ["{name}"]}}' for n, (name, type_) in enumerate(inputs.items())
    ]
    results = [f'{type_} {{tf_saved_model.index_path = ["{name}"]}}' for name, type_ in outputs.items()]
    tensors = [",".join(f"{key}_{name}:0" for name in side) for side in (inputs, outputs)]
    for number, name in enumerate(inputs):
        body = body.replace(f"%{name}:", f"%v{number}")
    return f"""
    func.func @{"main" if key == "serving_default" else key}({", ".join(arguments)}) -> ({", ".join(results)})
        attributes {{tf.entry_function = {{inputs = "{tensors[0]}", outputs = "{tensors[1]}"}},
                     tf_saved_model.exported_names = ["{key}"]}} {{
      {body}
    }}"""


def dense(result, operand, weights):
    weights = np.asarray(weights, np.float32)
    rows, columns = weights.shape
    return f"""
      {constant(f"{result}_w", weights)} {constant(f"{result}_b", np.zeros(rows, np.float32))}
      %{result} = "tfl.fully_connected"({operand}, %{result}_w, %{result}_b)
          <{{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}}>
          : (tensor<1x{columns}xf32>, tensor<{rows}x{columns}xf32>, tensor<{rows}xf32>) -> tensor<1x{rows}xf32>
          loc("net/{result}/MatMul;net/{result}/BiasAdd")"""


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def cell(x, state):
    """`%next` is the state to keep, and `%y` two outputs."""
    return f"""
      {dense("recurrent", state, 0.3 * random(4, 4, seed=1))}
      %sum = "tfl.add"({x}, %recurrent) {PLAIN} : ({FRAME}, {FRAME}) -> {FRAME} loc("net/cell/add")
      %next = "tfl.tanh"(%sum) : ({FRAME}) -> {FRAME} loc("net/cell/Tanh")
      {dense("y", "%next", random(2, 4, seed=2))}"""


def paired(x="x", state="h"):
    body = cell(f"%{x}:", f"%{state}:") + f"\nreturn %y, %next : tensor<1x2xf32>, {FRAME}"
    return function({x: FRAME, state: FRAME}, {"y": "tensor<1x2xf32>", "next": FRAME}, body)


def with_variable(name="memory", key="serving_default"):
    body = f"""
      %handle = "tfl.var_handle"() <{{shared_name = "{name}"}}> : () -> {HANDLE}
      %old = "tfl.read_variable"(%handle) : ({HANDLE}) -> {FRAME}
      {cell("%x:", "%old")}
      "tfl.assign_variable"(%handle, %next) : ({HANDLE}, {FRAME}) -> ()
      return %y : tensor<1x2xf32>"""
    return function({"x": FRAME}, {"y": "tensor<1x2xf32>"}, body, key)


def command(tool, *arguments):
    return [sys.executable, "-m", f"qopt.tools.{tool}", *map(str, arguments)]


def run(tool, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command(tool, *arguments), text=True, timeout=120, **options)
