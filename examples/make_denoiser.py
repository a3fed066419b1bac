"""Makes a small streaming denoiser and data for it: python examples/make_denoiser.py [FOLDER]

The model takes 16 samples of a noisy hum at each step and gives 16 clean ones. It has state in two forms: a variable
with the last few frames, and a GRU whose state the caller feeds back. Only the last layer is trained.
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.dialects.func import FuncOp, ReturnOp

from qopt import api
from qopt.dialects.tensors import tensor_type
from qopt.dialects.tfl import interface
from qopt.formats.flatbuffer import export_model
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support.builder import Trace, Traced

FRAME, HISTORY, HIDDEN = 16, 48, 32
FEATURES = FRAME + HISTORY + HIDDEN


def build(readout: np.ndarray) -> ModuleOp:
    random = np.random.default_rng(0)
    main = FuncOp("main", ((), ()))
    main.body.block.add_op(end := ReturnOp())
    module, trace = ModuleOp([main]), Trace(end)
    interface.set_signature_keys(main, ["serving_default"])
    noisy, state = (
        trace(interface.add_input(main, tensor_type([1, size], f32), interface.Port(name, (name,))))
        for name, size in (("noisy", FRAME), ("state_in", HIDDEN))
    )

    history_type = tensor_type([1, HISTORY], f32)
    history = trace.variable(InitialState(module).new_variable("history", history_type))
    window = trace.concatenate([history.read(history_type), noisy], 1)
    history.assign(window.part(1, FRAME, FRAME + HISTORY))

    def gate(name: str, activation: str) -> Traced:
        trace.location = interface.name_location(f"gru/{name}")
        on_window, on_state = (random.normal(0, size**-0.5, (HIDDEN, size)) for size in (FRAME + HISTORY, HIDDEN))
        return (window.dense(on_window, np.zeros(HIDDEN)) + state.dense(on_state)).apply(activation)

    keep, candidate = gate("keep", "logistic"), gate("candidate", "tanh")
    trace.location = interface.name_location("gru/state")
    state = keep * state + (1 - keep) * candidate
    trace.location = interface.name_location("readout")
    clean = trace.concatenate([window, state], 1).dense(readout)
    for name, tensor in (("clean", clean), ("state_out", state)):
        interface.add_output(main, tensor.value, interface.Port(name, (name,)))
    return module


def hums(count: int, seed: int, steps: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """Clean and noisy signals, shaped [sequences, steps, 1, FRAME]."""
    random = np.random.default_rng(seed)
    level, pitch, phase = (random.uniform(*limits, (count, 3, 1)) for limits in ((0, 1), (0.05, 0.3), (0, 6.3)))
    clean = (level * np.sin(pitch * np.arange(steps * FRAME) + phase)).sum(1).reshape(count, steps, 1, FRAME)
    return clean.astype(np.float32), (clean + random.normal(0, 0.3, clean.shape)).astype(np.float32)


def features(noisy: np.ndarray) -> np.ndarray:
    """What the last layer sees at each step."""
    model, rows = bytes(export_model(build(np.eye(FEATURES)))), []
    for sequence in noisy:
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        step = Interpreter(model_content=model, experimental_op_resolver_type=kernels).get_signature_runner()
        state = np.zeros((1, HIDDEN), np.float32)
        for frame in sequence:
            outputs = step(noisy=frame, state_in=state)
            state = outputs["state_out"]
            rows.append(outputs["clean"][0])
    return np.array(rows)


def main(folder: str = ".") -> None:
    clean, noisy = hums(40, seed=1)
    readout = np.linalg.lstsq(features(noisy), clean.reshape(-1, FRAME))[0].T
    Path(folder).mkdir(parents=True, exist_ok=True)
    api.save(build(readout), Path(folder, "denoiser.tflite"))
    np.savez(Path(folder, "calibration.npz"), noisy=hums(16, seed=2)[1])
    np.savez(Path(folder, "test.npz"), noisy=hums(8, seed=3)[1])


if __name__ == "__main__":
    main(*sys.argv[1:])
