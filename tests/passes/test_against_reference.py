"""LiteRT's passes give what the reference gives, but for the faults in docs/litert-differences.md."""

import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from dataflow import dataflow
from random_graphs import AnnotatedGraph, Graph

from qopt.api import load, parse, run_passes, to_text
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type
from qopt.dialects.tfl import ReadVariableOp
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit

SIGNED = "quantize-signed=true post-training-quantize=true"
REST = ["quantize", "post-quantize", "quantize-variables", "quantize", "post-quantize"]
WEIGHTS = "prepare-quantize-dynamic-range=min-elements-for-weights=7"


def ours(graph, passes):
    return run_passes(parse(graph.text), ["tfl-{}{{{}}}".format(*step.partition("=")[::2]) for step in passes])


@pytest.fixture
def compare(shared):
    if not shutil.which("uv"):
        pytest.skip("the reference needs uv")

    def compare(graphs, passes):
        """Returns how many graphs were compared. Those in which the reference leaves out a requantize are not."""
        remaining = {graph.name: graph for graph in graphs}
        command = [shared / "tools" / "reference-opt", "-split-input-file", *(f"-tfl-{step}" for step in passes)]
        while True:
            batch = "// -----\n".join(graph.text for graph in remaining.values())
            run = subprocess.run(command, input=batch, capture_output=True, text=True)
            if run.returncode == 0:
                break
            fault = re.search(r"(graph\d+).*violate the same scale constraint", run.stderr)
            assert fault, run.stderr
            ours(remaining.pop(fault[1]), passes)
        for graph, theirs in zip(remaining.values(), run.stdout.split("// -----"), strict=True):
            assert dataflow(to_text(ours(graph, passes))) == dataflow(theirs), graph.text
        return len(remaining)

    return compare


def trips_the_reference(module):
    """Whether a variable is assigned an argument, a read or a shared dequantize."""
    values = [assign.operands[1] for variable in find_variables(module) for assign in variable.assigns]
    return any(
        type(edit.producer(value)) in (type(None), ReadVariableOp)
        or (edit.dequantized(value) and not value.has_one_use())
        for value in values
    )


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        (SIGNED, {}),
        (f"{SIGNED} disable-per-channel=true legacy-float-scale=true", {"calibrated": 1}),
        (f"{SIGNED} activation-number-of-bits=16", {"addends": False}),
        ("post-training-quantize=true", {"largest_bias": 1}),
    ],
)
def test_six_passes(compare, options, kind):
    passes = [f"prepare-quantize={options}", *REST]
    graphs = [Graph(seed, steps=6, leave_out=["selection"], **kind) for seed in range(40)]
    tripping = [graph for graph in graphs if trips_the_reference(ours(graph, passes[:3]))]
    assert compare([graph for graph in graphs if graph not in tripping], passes) >= 20
    assert compare(tripping, passes[:3])


@pytest.mark.parametrize(
    "passes",
    [
        [WEIGHTS, "quantize=enable-dynamic-range-quantization=true", "decompose-hybrid-quantization"],
        [WEIGHTS, "quantize=enable-dynamic-range-quantization=true enable-weight-only-quantization=true"],
        [f"{WEIGHTS} enable-float16-quantization=true", "post-quantize"],
        ["default-quant"],
        [f"prepare-quantize={SIGNED}", "quantize=numeric-verify=true", "post-quantize-remove-qdq"],
    ],
)
def test_other_pipelines(compare, passes):
    assert compare([Graph(seed, steps=4, leave_out=["selection"]) for seed in range(15)], passes) >= 12


def is_quantized_twice(module):
    """Whether a result's only users are several quantize ops, which the reference cannot fuse."""
    users = [edit.users(result) for op in module.walk() if op.name != "tfl.dequantize" for result in op.results]
    return any(len(ops) > 1 and all(op.name == "tfl.quantize" for op in ops) for ops in users)


@pytest.mark.parametrize("last", ["fuse-qdq", "quantize=qdq-conversion-mode=Strict"])
def test_models_trained_with_quantization(compare, last):
    graphs = [AnnotatedGraph(seed, steps=6, calibrated=0.7, largest_bias=1) for seed in range(30)]
    passes = ["lower-quant-annotations", "propagate-qsv", "bias-quantizer", last]
    assert compare([graph for graph in graphs if not is_quantized_twice(ours(graph, passes[:2]))], passes) >= 20


@pytest.mark.parametrize("case", ["kv_cache", "wake_vad"])
def test_default_quant_on_real_models(compare, shared, case):
    model = SimpleNamespace(name=case, text=to_text(load(shared / "zoo" / case / "model.tflite")))
    assert compare([model], ["default-quant", "quantize", "post-quantize"])


def test_default_quant_gives_an_lstm_int32_biases(shared):
    module = run_passes(load(shared / "zoo" / "mnist_lstm" / "model.tflite"), "default-quant,tfl-quantize")
    (lstm,) = (op for op in module.walk() if op.name == "tfl.unidirectional_sequence_lstm")
    biases = {params_of(type_) for type_ in lstm.operand_types[12:16]}
    assert [(params.storage.bits, params.scale) for params in biases] == [(32, (2 / 255) ** 2)]


@pytest.mark.parametrize("folder", ["conformance", "conformance-qdq"])
def test_conformance(shared, folder):
    run = subprocess.run([shared / "tools" / "conformance", shared / folder], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_cases_that_the_reference_mishandles(shared):
    for path in (shared / "cases").glob("*.mlir"):
        module = run_passes(load(path), "quantize-variables")
        for variable in find_variables(module):
            types = [op.results[0].type for op in variable.reads] + [op.operands[1].type for op in variable.assigns]
            types += [element_type(handle.type).data[0] for handle in variable.handles]
            assert {(params_of(type_).scale, params_of(type_).zero_point) for type_ in types} == {(0.5, -3)}, path
