"""The header: constants and plain C functions, then a C++ class where TFLite Micro's headers can be found."""

import json
import re
from collections.abc import Iterator
from string import Template

import numpy as np

from qopt.formats.firmware.contents import Firmware, Port, literal

_IRREGULAR = {"Matmul": "MatMul", "Cumsum": "CumSum", "Padv2": "PadV2", "Lstm": "LSTM"}

_HEADER = Template("""\
/* Written by qopt. */
#ifndef ${NAME}_QOPT_H_
#define ${NAME}_QOPT_H_

#include <stdint.h>

/* A port's real values are SCALE * (stored - ZERO_POINT). Its SIZE counts elements. */
$constants

#ifdef __cplusplus
extern "C" {
#endif

/* The .tflite file, aligned to 16 bytes. */
extern const unsigned char ${name}_data[${NAME}_DATA_SIZE];

/* Inputs and outputs share memory in the arena, so state that passes from an output to an input waits here. */
typedef struct {
$fields
} ${name}_state;

/* The interpreter's tensors, and a function that invokes it and returns 0 on success. */
typedef struct {
  void *inputs[${NAME}_INPUT_COUNT + 1];
  const void *outputs[${NAME}_OUTPUT_COUNT + 1];
  int (*invoke)(void *context);
  void *context;
} ${name}_engine;

/* Sets that state to zero. State within the model starts afresh only in a new interpreter. */
void ${name}_start(${name}_state *state);

/* Invokes the model and carries the state. Fill the other inputs first. Returns 0 on success. */
int ${name}_step(const ${name}_engine *engine, ${name}_state *state);

/* Runs the golden steps on a new interpreter. Returns 0 if all outputs are within their TOLERANCE, or else the
   number, from 1, of the first step that fails. */
int ${name}_check(const ${name}_engine *engine, ${name}_state *state);

#ifdef __cplusplus
}

/* Registers exactly the operators that the model has. */
template <class Resolver>
bool ${name}_add_operators(Resolver &resolver) {
  int failures = 0;
$registrations
  return failures == 0;
}

#if __has_include("tensorflow/lite/micro/micro_interpreter.h")
#include <new>

#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"

/* The model with its arena. Make it static, call Start(), and then fill inputs and call Step() in turn. */
class ${name}_runner {
 public:
  /* Begins a new stream, with all state at its initial value. */
  bool Start() {
    if (interpreter_) {
      interpreter_->~MicroInterpreter();
      interpreter_ = nullptr;
    } else if (!${name}_add_operators(resolver_)) {
      return false;
    }
    auto *allocator = tflite::MicroAllocator::Create(arena_, sizeof(arena_));
    auto *variables = tflite::MicroResourceVariables::Create(allocator, ${NAME}_VARIABLE_COUNT);
    const tflite::Model *model = tflite::GetModel(${name}_data);
    interpreter_ = ::new (place_) tflite::MicroInterpreter(model, resolver_, allocator, variables);
    if (interpreter_->AllocateTensors() != kTfLiteOk) return false;
    for (int i = 0; i < ${NAME}_INPUT_COUNT; ++i) engine_.inputs[i] = interpreter_->input(i)->data.data;
    for (int i = 0; i < ${NAME}_OUTPUT_COUNT; ++i) engine_.outputs[i] = interpreter_->output(i)->data.data;
    engine_.invoke = [](void *context) { return int(static_cast<tflite::MicroInterpreter *>(context)->Invoke()); };
    engine_.context = interpreter_;
    ${name}_start(&state_);
    return true;
  }

  bool Step() { return ${name}_step(&engine_, &state_) == 0; }

  /* Whether this board gives the golden outputs. It leaves the model as Start() does. */
  bool Check() { return Start() && ${name}_check(&engine_, &state_) == 0 && Start(); }

$accessors

 private:
  alignas(16) uint8_t arena_[${NAME}_ARENA_SIZE];
  alignas(tflite::MicroInterpreter) uint8_t place_[sizeof(tflite::MicroInterpreter)];
  tflite::MicroMutableOpResolver<${NAME}_OPERATOR_COUNT> resolver_;
  tflite::MicroInterpreter *interpreter_ = nullptr;
  ${name}_engine engine_;
  ${name}_state state_;
};
#endif
#endif

#endif
""")


def header_text(firmware: Firmware, name: str) -> str:
    state = [(index, firmware.inputs[index]) for index in firmware.state]
    fields = [f"  {port.c_type} input{index}[{port.size}];" for index, port in state]
    return _HEADER.substitute(
        name=name,
        NAME=name.upper(),
        constants="\n".join(_constants(firmware, name.upper())),
        fields="\n".join(fields or ["  char unused;"]),
        registrations="\n".join(f"  failures += resolver.{_method(op)}() != 0;" for op in firmware.operators),
        accessors="\n".join(_accessors(firmware)),
    )


def _method(operator: str) -> str:
    """The method of `MicroMutableOpResolver` that adds an operator."""
    return "Add" + "".join(_IRREGULAR.get(word, word) for word in operator.title().split("_"))


def _constants(firmware: Firmware, prefix: str) -> Iterator[str]:
    counts = {
        "DATA_SIZE": len(firmware.model),
        "ARENA_SIZE": firmware.arena_bytes,
        "OPERATOR_COUNT": len(firmware.operators),
        "VARIABLE_COUNT": firmware.variable_count,
        "INPUT_COUNT": len(firmware.inputs),
        "OUTPUT_COUNT": len(firmware.outputs),
        "GOLDEN_STEPS": len(firmware.golden),
    }
    yield from (f"#define {prefix}_{key} {value}" for key, value in counts.items())
    for index, port in enumerate(firmware.inputs):
        yield from _port_constants(port, f"{prefix}_INPUT{index}")
    for index, port in enumerate(firmware.outputs):
        yield from _port_constants(port, f"{prefix}_OUTPUT{index}")
        if index in firmware.checked:
            tolerance = _tolerance(port, [step.outputs[index] for step in firmware.golden])
            yield f"#define {prefix}_OUTPUT{index}_TOLERANCE {literal(tolerance)}"


def _port_constants(port: Port, prefix: str) -> Iterator[str]:
    # A name must not end the comment, nor open another, nor spell a trigraph.
    quoted = re.sub(r"[*?]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(port.name))
    yield f"\n/* {quoted}: {port.type} {list(port.shape)} */"
    yield f"#define {prefix}_SIZE {port.size}"
    if port.scale is not None:
        yield f"#define {prefix}_SCALE {literal(port.scale)}"
        yield f"#define {prefix}_ZERO_POINT ({port.zero_point})"


def _tolerance(port: Port, golden: list[np.ndarray]) -> float:
    """Kernels round in different ways, so a real value may be off by 1/128 of its range."""
    if port.type == "float32":
        return float(np.abs(golden).max(initial=0)) / 64
    return 0 if port.scale is None else 2 ** (8 * np.dtype(port.type).itemsize - 7)


def _accessors(firmware: Firmware) -> Iterator[str]:
    for index in firmware.fed:
        pointer = f"{firmware.inputs[index].c_type} *"
        yield f"  {pointer}input{index}() {{ return static_cast<{pointer}>(engine_.inputs[{index}]); }}"
    for index, port in enumerate(firmware.outputs):
        pointer = f"const {port.c_type} *"
        yield f"  {pointer}output{index}() const {{ return static_cast<{pointer}>(engine_.outputs[{index}]); }}"
