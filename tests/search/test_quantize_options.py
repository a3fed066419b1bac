"""What each option of `qopt-quantize` promises, checked on the real runtimes."""

import numpy as np
import pytest
from graphs import RUNTIMES, Variable, function, model, named, normal, op, quantized, run, weights
from op_cases import CASES

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.passes.legalize.avoided_forms import AVOIDED
from qopt.runtime.runner import entries_of
from qopt.targets import Form
from qopt.tools import opt

X = normal(4, 12, 1, 6)
MEMORY = Variable("memory", np.zeros((1, 6), np.float32))
needs_micro = pytest.mark.skipif("micro" not in RUNTIMES["micro"], reason="no tflite-micro")


def smoothed(x):
    hidden = named(x.dense(weights(6, 6), normal(6)), "encoder")
    state = MEMORY.assign(named(MEMORY.read(x.trace) * 0.8 + hidden, "update"))
    return named(state.dense(weights(3, 6)), "decoder")


def types(found):
    return [port.dtype.name for entry in entries_of(found.model) for port in (*entry.inputs, *entry.outputs)]


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("io", ["integer", "float32", "uint8"])
def test_interface_is_kept(activations, io):
    def compute(z, flag, a, unused):
        y = z * a
        return {"z_out": y, "copy": y, "input": a, "flag_out": flag, "constant": z.trace.constant(normal(3))}

    inputs = {"z": X, "flag": X > 0, "a": X[::-1] + 1, "unused": X}
    found = run(compute, inputs, io=io, activations=activations)
    [before], [after] = entries_of(found.original), entries_of(found.model)
    assert before.key == after.key
    for old, new in zip((*before.inputs, *before.outputs), (*after.inputs, *after.outputs), strict=True):
        assert (old.alias, old.shape) == (new.alias, new.shape)
        assert new.dtype == (bool if old.dtype == bool else activations if io == "integer" else io)
        assert old.name == new.name or old.alias in ("copy", "input")  # Each shares a tensor, and so its name.
    assert found.sqnr() > 25


def test_an_op_without_a_kernel_is_named_or_allowed():
    def compute(x):
        return op("atan2", x * 2, abs(x) + 1).dense(weights(3, 6))

    with pytest.raises(QoptError, match=r"ATAN2.*--allow-float"):
        run(compute, {"x": X})
    found = run(compute, {"x": X}, allow_float=True, target="litert")
    assert found.summary.float_operators == ["ATAN2"]
    assert types(found) == ["int8", "int8"]
    assert found.sqnr() > 27


@pytest.mark.parametrize(("io", "effort"), [("integer", "normal"), ("uint8", "low"), ("float32", "low")])
@pytest.mark.parametrize(
    ("pattern", "floats", "state"),
    [
        ("coder", ["FULLY_CONNECTED"], "int8"),
        ("^memory$", [], "float32"),
        (".", ["ADD", "FULLY_CONNECTED", "MUL"], "float32"),
    ],
)
def test_keep_float(pattern, floats, state, io, effort):
    found = run(smoothed, {"x": X}, [MEMORY], keep_float=pattern, io=io, effort=effort)
    assert (found.summary.float_operators, found.summary.states[0].type) == (floats, state)
    assert set(types(found)) == {"int8" if io == "integer" else io}
    assert found.sqnr() > 27


@pytest.mark.parametrize("effort", ["low", "normal"])
@pytest.mark.parametrize(("activations", "pinned"), [("int8", "int16"), ("int16", "int8"), ("mixed", "int16")])
def test_pin(activations, pinned, effort):
    found = run(smoothed, {"x": X}, [MEMORY], activations=activations, pin={"memory": pinned}, effort=effort)
    assert found.summary.states[0].type == pinned
    assert types(found)[0] == activations.replace("mixed", "int8")
    assert found.sqnr() > 27


def test_pins_must_exist_and_agree():
    with pytest.raises(QoptError, match=r"no float tensor or variable 'memroy'.*memory"):
        run(smoothed, {"x": X}, [MEMORY], pin={"memroy": "int16"})
    with pytest.raises(QoptError, match="must have one type"):
        run(smoothed, {"x": X}, [MEMORY], pin={"memory": "int16", "update": "int8"})


def test_an_lstm_is_unrolled_for_int16():
    compute, [x], _ = CASES["unidirectional_sequence_lstm"]
    narrow, wide = (
        run(compute, {"x": x}, activations=activations, target="litert").summary for activations in ("mixed", "int16")
    )
    assert narrow.operators == ["UNIDIRECTIONAL_SEQUENCE_LSTM"]
    assert [(state.kind, state.type) for state in wide.states] == [("variable", "int16")] * 2
    assert any("reset_all_variables" in note for note in wide.notes)


def test_target_decides_the_kernels():
    assert run(lambda x: x.apply("exp"), {"x": X}, target="litert").summary.operators == ["EXP"]
    assert "GATHER" in run(lambda x: x.apply("exp"), {"x": X}, target="micro").summary.operators
    compute, inputs, *_ = CASES["matrix_set_diag"]
    with pytest.raises(QoptError, match=r"MATRIX_SET_DIAG; use --target litert"):
        run(compute, dict(zip("ab", inputs, strict=True)))


@needs_micro
def test_a_wrong_result_on_micro_is_never_written(monkeypatch):
    monkeypatch.delitem(AVOIDED, Form.PADDED_SPACE_TO_BATCH)
    compute, [images], *_ = CASES["space_to_batch_nd"]
    with pytest.raises(QoptError, match="TFLite Micro gives other results"):
        run(compute, {"x": images})


@pytest.mark.parametrize("effort", ["low", "normal"])
@pytest.mark.parametrize("name", ["conv_2d", "depthwise_conv_2d", "fully_connected"])
def test_int4_weights(name, effort):
    compute, [x], *_ = CASES[name]
    found = run(compute, {"x": x}, weights="int4", effort=effort)
    [layer] = found.ops(name)
    assert params_of(layer.operands[1].type).storage.bits == (8 if name == "depthwise_conv_2d" else 4)
    assert found.sqnr() > 16


def test_int4_layer_whose_result_is_far_finer_than_its_input():
    """XNNPACK refuses a layer whose result has much smaller steps than its products."""
    matrix = weights(3, 6) * (np.arange(6) > 0)
    data = {"x": X * np.float32([1e6, 1, 1, 1, 1, 1])}
    assert run(lambda x: x.dense(matrix), data, weights="int4", target_sqnr=-1).ops("fully_connected")


@pytest.mark.parametrize("options", [{}, {"io": "float32", "activations": "int16"}, {"effort": "normal"}], ids=str)
def test_dumped_ir_replays_to_the_same_model(tmp_path, options):
    found = run(lambda x: smoothed(x).apply("sin"), {"x": X}, [MEMORY], dump_ir=tmp_path, **options)
    entries = "" if options.get("io") else "=entries"
    passes = ["-quantize-variables", f"-quantize-boundaries{entries}", "-lower-to-levels", "-lower-to-lookup"]
    passes += ["-quantize=integer-only", "-separate-accesses", "-fit-to-device"]
    [annotated] = tmp_path.glob("*-annotated.mlir")
    assert opt.run([str(annotated), *passes, "-o", str(tmp_path / "replayed.tflite")]) == 0
    assert (tmp_path / "replayed.tflite").read_bytes() == found.model


def resizable(compute):
    return model(function(compute, {"x": (-1, 6)}))


def with_zeros_of_its_shape(x):
    zeros = op("fill", op("shape", x, shape=(2,), dtype="i"), 0.5, shape=x.shape, dtype="f")
    return x.dense(weights(6, 6)) + zeros


def test_a_dynamic_batch_stays_dynamic_where_micro_allows():
    found = quantized(resizable(lambda x: x.dense(weights(3, 6))), {"x": X})
    assert entries_of(found.model)[0].inputs[0].declared_shape == (-1, 6)
    assert found.sqnr() > 30


def test_shapes_are_fixed_only_for_micro():
    original, batches = resizable(with_zeros_of_its_shape), {"x": normal(2, 4, 3, 6)}
    fixed = quantized(original, {"x": X})
    assert entries_of(fixed.model)[0].inputs[0].declared_shape == (1, 6)
    assert any("shapes were fixed" in note for note in fixed.summary.notes)
    assert min(fixed.sqnr(), quantized(original, batches, target="litert").sqnr()) > 30
    with pytest.raises(QoptError, match=r"resizes input .* from \[1, 6\] to \[3, 6\].*--target litert"):
        quantized(original, batches)


def test_a_shape_that_depends_on_the_data_is_refused_for_micro():
    def compute(x, size):
        return op("sum", op("slice", x, [0, 0], size, shape=(-1, -1)), [0, 1], shape=())

    inputs = {"x": X, "size": np.int32([[[1, 2], [1, 5]] * 6] * 4)}
    with pytest.raises(QoptError, match=r"tfl.slice gives depends on the data.*--target litert"):
        run(compute, inputs)
    assert run(compute, inputs, target="litert").sqnr() > 30


CAUSAL = np.tri(6, dtype=bool)
LOGITS, KEEP = 2 * normal(4, 8, 6, 6), (normal(4, 8, 1, 6, seed=1) > 0) | (np.arange(6) == 0)
MASKS = {
    "added": (lambda x: x + np.where(CAUSAL, 0, -1e9), {}),
    "added infinity": (lambda x: (x + np.where(CAUSAL, 0, -np.inf)).reshape([1, 6, 6]), {}),
    "added with a bias": (lambda x: x + np.where(CAUSAL, normal(6, 6), -1e9), {}),
    "selected": (lambda x, keep: x.where(keep, -np.inf), {"keep": KEEP}),
    "selected and added": (lambda x, keep: x + x.trace.constant(0, np.float32).where(keep, -3e38), {"keep": KEEP}),
    "multiplied": (lambda x, keep: x + (1 - keep) * -1e4, {"keep": KEEP.astype(np.float32)}),
    "joined and multiplied": (
        lambda x, keep: x + (1 - x.trace.concatenate([x.trace.constant([[1]], np.float32), keep], 1)) * -1e9,
        {"keep": KEEP[..., 1:].astype(np.float32)},
    ),
    "cast and subtracted": (lambda x, hide: x - hide.astype(np.float32) * 1e9, {"hide": ~KEEP}),
    "given": (lambda x, mask: x + mask, {"mask": np.where(KEEP, 0, -1e9).astype(np.float32)}),
}


@pytest.mark.parametrize(
    ("activations", "effort", "floor"), [("int8", "low", 27), ("int8", "normal", 27), ("int16", "low", 50)]
)
@pytest.mark.parametrize("name", MASKS)
def test_attention_masks_leave_the_range_alone(name, activations, effort, floor):
    masked, more = MASKS[name]
    compute = lambda *inputs: op("softmax", masked(*inputs), beta=1.0)  # noqa: E731
    assert run(compute, {"x": LOGITS} | more, activations=activations, effort=effort).sqnr() > floor


def test_a_large_gain_on_logits_is_no_mask():
    compute = lambda x: op("softmax", (x * x) * -1e4 + normal(6), beta=1.0)  # noqa: E731
    assert run(compute, {"x": LOGITS / 200}, activations="int16").sqnr() > 40


def test_normalization_holds_loud_and_quiet_frames():
    def compute(x):
        return x * ((x * x).reduce("mean", 1) + 1e-7).apply("rsqrt")

    loudness = np.logspace(-2.5, 0, 16, dtype=np.float32)[:, None, None]
    assert run(compute, {"x": normal(4, 16, 1, 32) * loudness}, activations="int16", effort="normal").sqnr() > 35
