"""Builds small float models from NumPy expressions, quantizes them, and runs both on the real runtimes."""

from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr, f32
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block

from qopt.api import quantize
from qopt.dialects import tfl
from qopt.dialects.tensors import element_for, tensor_type
from qopt.dialects.tfl import interface
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.runtime.engines import is_installed
from qopt.runtime.objective import decibels, energies, relative_error
from qopt.runtime.runner import Runner, Schedule, entries_of
from qopt.runtime.state_pairs import shared_states
from qopt.search.summary import Summary

# What this process has imported, the children that do the work need not import again.
for name in ["qopt.search.quantizer"] + ["tflite_micro.python.tflite_micro.runtime"] * is_installed("micro"):
    import_module(name)

RUNTIMES = {"litert": ["builtin", "xnnpack"], "micro": ["micro"] if is_installed("micro") else ["builtin"]}
RUNTIMES["all"] = list(dict.fromkeys(RUNTIMES["litert"] + RUNTIMES["micro"]))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def weights(*shape, seed=1):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def op(name, *operands, shape=None, dtype=None, results=1, **options):
    """An op of tensors, arrays, numbers and None. Unless told, it gives the type of the first tensor."""
    first = next(x for x in operands if isinstance(x, Traced))
    trace = first.trace

    def value(x):
        if x is None or isinstance(x, Traced):
            return (trace.no_value() if x is None else x).value
        x = np.asarray(x)
        return trace.constant(x, {"f": np.float32, "i": np.int32}.get(x.dtype.kind)).value

    type_ = tensor_type(
        first.shape if shape is None else shape, element_for(np.dtype(dtype)) if dtype else first.element
    )
    made = tfl.op_class(f"tfl.{name}").build(list(map(value, operands)), [type_] * results, **options)
    trace.insert(made)
    return trace(made.results[0]) if results == 1 else [trace(result) for result in made.results]


def named(x, name):
    x.value.owner.location = interface.name_location(name)
    return x


def fused_state(x, *shape):
    """A tensor that a fused recurrent op updates in place."""
    state = x.trace.insert(tfl.ConstOp.of(np.zeros(shape, np.float32)))
    state.value.owner.attributes["tfl.is_variable"] = UnitAttr()
    return state


class Variable(NamedTuple):
    name: str
    initial: np.ndarray

    def read(self, trace):
        return trace.variable(self.name).read(tensor_type(self.initial.shape, element_for(self.initial.dtype)))

    def assign(self, x):
        x.trace.variable(self.name).assign(x)
        return x


@contextmanager
def _inside(trace, region, types):
    region.add_block(block := Block([end := tfl.YieldOp.build([], [])], arg_types=types))
    outer, trace.anchor = trace.anchor, end
    constants, trace._constants = trace._constants, {}
    yield end, [trace(argument) for argument in block.args]
    trace.anchor, trace._constants = outer, constants


def loop(count, body, *values):
    """`values = body(i, *values)`, so many times, in a WHILE."""
    trace = values[0].trace
    operands = [x.value for x in (trace.constant(0, np.int32), *values)]
    trace.insert(made := tfl.WhileOp.build(operands, types := [value.type for value in operands]))
    with _inside(trace, made.regions[0], types) as (end, (i, *_)):
        end.operands = [op("less", i, count, dtype=bool).value]
    with _inside(trace, made.regions[1], types) as (end, (i, *carried)):
        end.operands = [x.value for x in (i + 1, *body(i, *carried))]
    return [trace(result) for result in made.results[1:]]


def branch(condition, like, then, otherwise):
    trace = condition.trace
    result = trace.insert(made := tfl.IfOp.build([condition.value], [like.value.type]))
    for region, arm in zip(made.regions, (then, otherwise), strict=True):
        with _inside(trace, region, []) as (end, _):
            end.operands = [arm().value]
    return result


def function(compute, inputs, key="serving_default"):
    """`inputs` has an array of steps, or else a shape, by name. `compute` gives a tensor, or tensors by name."""
    result = FuncOp("main" if key == "serving_default" else key, ((), ()))
    result.body.block.add_op(end := ReturnOp())
    trace, arguments = Trace(end), []
    for name, given in inputs.items():
        is_shape = isinstance(given, tuple)
        type_ = tensor_type(given, f32) if is_shape else tensor_type(given.shape[2:], element_for(given.dtype))
        arguments.append(trace(interface.add_input(result, type_, interface.Port(f"{key}_{name}:0", (name,)))))
    outputs = compute(*arguments)
    for name, x in (outputs if isinstance(outputs, dict) else {"y": outputs}).items():
        interface.add_output(result, x.value, interface.Port(f"{key}_{name}:1", (name,)))
    interface.set_signature_keys(result, [key])
    return result


def model(*functions, variables=()):
    module = ModuleOp(list(functions))
    if variables:
        module.body.block.add_op(initializer := FuncOp("initialize", ((), ()), visibility="private"))
        initializer.body.block.add_op(end := ReturnOp())
        for variable in variables:
            variable.assign(Trace(end).constant(variable.initial))
        for entry in functions:
            edit.insert_after(entry.body.block, tfl.CallOnceOp.build([], [], session_init_function="initialize"))
    return bytes(export_model(module))


class Outcome(NamedTuple):
    original: bytes
    model: bytes
    summary: Summary
    data: dict
    target: str

    def ops(self, name):
        return [found for found in edit.ops_in(read_model(self.model)) if found.name == f"tfl.{name}"]

    def sqnr(self, data=None):
        """On the worst of the target's runtimes, each model running on its own state."""
        return min(self._sqnr(data or self.data, runtime) for runtime in RUNTIMES[self.target])

    def _sqnr(self, data, runtime):
        entries = entries_of(self.original)
        pairs = shared_states(entries, self.summary.state_pairs)
        sources = {name for pair in pairs for name in pair.outputs}
        outputs = [port.name for entry in entries for port in entry.outputs]
        schedule = Schedule(entries, pairs, tuple(name for name in outputs if name not in sources) or tuple(outputs))
        runtime = "builtin" if runtime == "micro" and len(entries) > 1 else runtime
        names = {port.alias: port.name for entry in entries for port in entry.inputs}
        streams = [dict(zip(map(names.get, data), steps, strict=True)) for steps in zip(*data.values(), strict=True)]

        def results(runner):
            runs = [runner.reset() and runner.results(stream) for stream in streams]
            return [np.concatenate([run[name] for run in runs], axis=None).astype(float) for name in sorted(runs[0])]

        pairs = zip(
            results(Runner(self.original, schedule, "builtin")),
            results(Runner(self.model, schedule, runtime)),
            strict=True,
        )
        return min(decibels(relative_error(*energies(wanted, got))) for wanted, got in pairs)


def quantized(original, data, **options):
    result = quantize(original, data, **{"activations": "int8", "effort": "low"} | options)
    return Outcome(original, result.model, result.summary, data, options.get("target", "all"))


def run(compute, inputs, variables=(), **options):
    """Quantize a model of one signature. The inputs that are only shapes are state."""
    data = {name: given for name, given in inputs.items() if not isinstance(given, tuple)}
    return quantized(model(function(compute, inputs), variables=variables), data, **options)
