"""ESPHome's `micro_wake_word` component."""

import json
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import VarHandleOp, interface
from qopt.targets.esp_nn import ESP_NN
from qopt.targets.ports import PortSpec

_OPERATORS = (
    "ADD ASSIGN_VARIABLE AVERAGE_POOL_2D CALL_ONCE CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LOGISTIC "
    "MAX_POOL_2D MEAN MUL PACK PAD QUANTIZE READ_VARIABLE RESHAPE SPLIT_V STRIDED_SLICE VAR_HANDLE"
)
_FEATURES = 40
_MOST_VARIABLES = 20


def _check(module: ModuleOp) -> None:
    signature = interface.main_function(module).function_type
    inputs, outputs = ([shape_of(type_) or () for type_ in side] for side in (signature.inputs, signature.outputs))
    if [(*shape[:1], *shape[2:]) for shape in inputs] not in ([(1, _FEATURES)], [(-1, _FEATURES)]) or (
        outputs not in ([(1, 1)], [(-1, 1)])
    ):
        raise QoptError(
            f"ESPHome needs one input of shape [1, frames, {_FEATURES}] and one output of shape [1, 1], but the model "
            f"has {', '.join(str(list(shape)) for shape in inputs)} and {', '.join(str(list(s)) for s in outputs)}; "
            "if some of those are state, add --state-as-variables, or else use --target esp-nn"
        )
    names = {op.option("shared_name") for op in module.walk() if isinstance(op, VarHandleOp)}
    if len(names) > _MOST_VARIABLES:
        raise QoptError(
            f"ESPHome has room for {_MOST_VARIABLES} variables, but the model has {len(names)}; "
            "train one with fewer streaming layers"
        )


def _manifest(model: Path, arena_bytes: int) -> dict[Path, bytes]:
    """A manifest that is already there keeps all that only the model's author can know."""
    path = model.with_suffix(".json")
    micro = {"probability_cutoff": 0.97, "sliding_window_size": 5, "feature_step_size": 10}
    manifest = {"type": "micro", "version": 2, "wake_word": model.stem, "author": "", "trained_languages": ["en"]}
    try:
        earlier = json.loads(path.read_bytes()) if path.is_file() else {"version": 2, "micro": {}}
        micro = {"minimum_esphome_version": "2024.7.0"} | micro | earlier["micro"] | {"tensor_arena_size": arena_bytes}
        if earlier["version"] == 1:
            micro |= {"sliding_window_size": micro.pop("sliding_window_average_size"), "feature_step_size": 20}
    except (ValueError, KeyError, TypeError):
        raise QoptError("the manifest would replace this file, which is not one; move it", place=str(path)) from None
    manifest |= earlier | {"version": 2, "model": model.name, "micro": micro}
    return {path: (json.dumps(manifest, indent=2) + "\n").encode()}


ESPHOME = replace(
    ESP_NN,
    name="esphome",
    description="ESPHome's micro_wake_word",
    operators=frozenset(_OPERATORS.split()),
    # The component fills and reads these as it always has, whatever a model declares.
    inputs=PortSpec("int8", 26 / 256, -128),
    outputs=PortSpec("uint8", 1 / 256, 0),
    check=_check,
    companions=_manifest,
)
