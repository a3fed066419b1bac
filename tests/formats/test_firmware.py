"""The C files compile, hold the model, and step it rightly."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from graphs import function, model, normal, weights

from qopt import api

pytestmark = pytest.mark.skipif(not (shutil.which("cc") and shutil.which("c++")), reason="needs C and C++ compilers")

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
DATA = {"x */ ??/": 1 + normal(8, 24, 1, 32)}
Invoke = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


class Engine(ctypes.Structure):
    _fields_ = (
        ("inputs", ctypes.c_void_p * 3),
        ("outputs", ctypes.c_void_p * 3),
        ("invoke", Invoke),
        ("context", ctypes.c_void_p),
    )


def cell(x, h):
    new = (x.dense(weights(24, 32), normal(24)) + h.dense(weights(24, 24))).apply("logistic")
    return {"y": new.dense(weights(16, 24)), "h_out": new}


def write(path, **options):
    return api.quantize(model(function(cell, DATA | {"h": (1, 24)})), DATA, path, effort="low", **options)


def check(library, flatbuffer, forgets=False):
    """What the C function says of LiteRT, standing in for a board."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=flatbuffer, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    sides = interpreter.get_input_details(), interpreter.get_output_details()
    inputs, outputs = ({port["index"]: np.zeros(port["shape"], port["dtype"]) for port in side} for side in sides)

    def invoke(_):
        for index, values in inputs.items():
            interpreter.set_tensor(index, values)
        interpreter.invoke()
        for index, values in outputs.items():
            values[...] = interpreter.get_tensor(index)
        if forgets:
            list(outputs.values())[1].fill(0)
        return 0

    addresses = [tuple(values.ctypes.data for values in side.values()) for side in (inputs, outputs)]
    return library.my_model_check(ctypes.byref(Engine(*addresses, Invoke(invoke))), ctypes.create_string_buffer(1024))


@pytest.mark.parametrize("options", [{}, {"activations": "int16"}, {"io": "float32"}, {"io": "uint8"}], ids=str)
def test_the_plain_c_part_holds_the_model_and_checks_a_board(tmp_path, options):
    result = write(tmp_path / "My-Model.h", **options)
    source, built = tmp_path / "My-Model.cc", tmp_path / "model.so"
    subprocess.run(["cc", "-x", "c", "-std=c11", *STRICT, "-shared", "-fPIC", source, "-o", built], check=True)
    library = ctypes.CDLL(str(built))
    data = (ctypes.c_ubyte * len(result.model)).in_dll(library, "my_model_data")
    assert bytes(data) == result.model and ctypes.addressof(data) % 16 == 0
    assert check(library, result.model) == 0
    assert check(library, result.model, forgets=True) == 2


def test_the_resolver_gets_exactly_the_operators(tmp_path):
    result = write(tmp_path / "model.cc", target="cmsis-nn")
    assert result.summary.operators == ["ADD", "CAST", "FULLY_CONNECTED", "GATHER"]
    (tmp_path / "main.cc").write_text("""
        #include "model.h"
        struct Resolver {
          int count = 0;
          int Add() { ++count; return 0; }
          int AddAdd() { return Add(); }
          int AddCast() { return Add(); }
          int AddFullyConnected() { return Add(); }
          int AddGather() { return Add(); }
        };
        int main() {
          Resolver resolver;
          return !(model_add_operators(resolver) && resolver.count == MODEL_OPERATOR_COUNT && model_data[4] == 'T');
        }
    """)
    subprocess.run(["c++", "-std=c++17", *STRICT, "main.cc", "model.cc", "-o", "main"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "main"], check=True)


@pytest.mark.parametrize(
    "options", [{"target": "litert"}, {"target": "ethos-u55"}, {"activations": "dynamic"}], ids=str
)
def test_a_model_that_tflite_micro_cannot_run_gets_no_files(tmp_path, options):
    with pytest.raises(api.QoptError, match=r"for TFLite Micro|compiled for your board"):
        write(tmp_path / "model.cc", **options)
    assert not list(tmp_path.iterdir())
