"""The three runtimes behind one small interface."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from qopt.dialects.errors import QoptError
from qopt.runtime.ports import Entry
from qopt.targets.target import Runtime

RUNTIME_NAMES = {"xnnpack": "LiteRT with XNNPACK", "builtin": "LiteRT's own kernels", "micro": "TFLite Micro"}
_ARENA_BYTES = 1 << 30  # Only the pages that a model touches take memory.


def is_installed(runtime: Runtime) -> bool:
    return runtime != "micro" or find_spec("tflite_micro") is not None


class Engine(Protocol):
    """A loaded model. Tensors go by their index in a subgraph."""

    put: Callable[[int, np.ndarray, int], None]
    invoke: Callable[[int], None]
    get: Callable[[int, int], np.ndarray]

    def allocate(self, subgraph: int, shapes: dict[int, tuple[int, ...]]) -> None: ...

    def reset_fused_state(self) -> None: ...


def load_interpreter(model: bytes | str, runtime: Runtime, keeps_tensors: bool = False) -> Interpreter:
    """`model` is a file's contents or its path."""
    kernels = OpResolverType.AUTO if runtime == "xnnpack" else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(
        model_path=model if isinstance(model, str) else None,
        model_content=None if isinstance(model, str) else model,
        num_threads=1,
        experimental_op_resolver_type=kernels,
        experimental_preserve_all_tensors=keeps_tensors,
    )


class LiteRT:
    def __init__(self, model: bytes | str, runtime: Runtime, keeps_tensors: bool = False) -> None:
        interpreter = load_interpreter(model, runtime, keeps_tensors)
        # The public way to run a signature allocates again at every step, which costs more than a small model does.
        self._native: Any = interpreter._interpreter
        self._model = model
        self.put, self.invoke, self.get = self._native.SetTensor, self._native.Invoke, self._native.GetTensor

    def allocate(self, subgraph: int, shapes: dict[int, tuple[int, ...]]) -> None:
        for index, shape in shapes.items():
            self._native.ResizeInputTensor(index, np.array(shape, np.int32), False, subgraph)
        self._native.AllocateTensors(subgraph)

    def shape(self, index: int, subgraph: int) -> tuple[int, ...]:
        return tuple(self._native.TensorSize(index, subgraph).tolist())

    def reset_fused_state(self) -> None:
        self._native.ResetVariableTensors()


class Micro:
    """TFLite Micro, which runs the first subgraph only and takes tensors by position."""

    def __init__(self, model: bytes, main: Entry) -> None:
        try:
            from tflite_micro.python.tflite_micro import runtime  # pyright: ignore[reportMissingImports]
        except ImportError:
            raise QoptError("TFLite Micro is not installed; run `pip install tflite-micro`") from None

        inputs, outputs = ([port.index for port in ports] for ports in (main.inputs, main.outputs))
        native = runtime.Interpreter.from_bytes(model, arena_size=_ARENA_BYTES)
        self.put = lambda index, value, subgraph: native.set_input(value, inputs.index(index))
        self.invoke = lambda subgraph: native.invoke()
        self.get = lambda index, subgraph: native.get_output(outputs.index(index))
        self.reset_fused_state = native.reset

    def allocate(self, subgraph: int, shapes: dict[int, tuple[int, ...]]) -> None:
        """Shapes are fixed when the model is loaded."""
