import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose, assert_array_equal
from on_litert import constant, flatbuffer, run_on_litert, type_of

from qopt.api import load, parse, run_passes, to_text
from qopt.dialects.errors import QoptError
from qopt.passes.quantize_constants import QuantizeConstantsPass

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
MODES = "linear", "symmetric", "kmeans"
PLAIN = 'fused_activation_function = "NONE"'
WINDOW = f'{PLAIN}, padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32'
CONVOLUTION = f"{WINDOW}, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def returning(*arrays):
    types = ", ".join(map(type_of, arrays))
    body = "".join(constant(f"c{i}", array) for i, array in enumerate(arrays))
    names = ", ".join(f"%c{i}" for i in range(len(arrays)))
    return parse(f"func.func @main() -> ({types}) {{ {body} return {names} : {types} }}")


def expanded(values, **options):
    """What the pass reports of a constant, and the values that LiteRT then computes for it."""
    module = returning(values)
    (outcome,) = QuantizeConstantsPass(**options).compress(module)
    (own,), (xnnpack,) = run_on_litert(run_passes(module, "cse"))
    assert_allclose(xnnpack, own, rtol=1e-6, atol=1e-5)
    assert own.dtype == values.dtype
    return outcome, own


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("bits", range(1, 9))
def test_reported_psnr_is_what_litert_computes(bits, mode):
    for values in normal(1031), normal(33, 1201) * 3, normal(5, 7001) + 100:
        outcome, actual = expanded(values, bits=bits, mode=mode)
        psnr = 10 * np.log10(np.abs(values).max() ** 2 / np.mean(np.square(actual - values, dtype=np.float64)))
        assert outcome.psnr == pytest.approx(psnr, abs=0.01)
        assert psnr > 5 * bits + 5


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("bits", range(1, 9))
def test_reported_bytes_are_saved_in_the_file(bits, mode, capsys):
    values = normal(20, 2000)
    module = returning(values, -values, normal(3000))
    before = len(flatbuffer(module))
    run_passes(module, [QuantizeConstantsPass(bits, mode)])
    after = len(flatbuffer(module))
    _, *rows, total = capsys.readouterr().err.replace(",", "").splitlines()
    assert total == f"{before - after} bytes saved: the flatbuffer goes from {before} to {after}"
    assert sum(int(row.split()[1]) for row in rows) == pytest.approx(before - after, rel=0.01)
    assert after < 2 * values.size * bits / 8 + 12_000


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("value", [0, -2.5, -np.inf, np.nan])
def test_equal_values_are_exact(value, mode):
    values = np.full((40, 50), value, np.float32)
    outcome, actual = expanded(values, bits=1, mode=mode)
    assert_array_equal(actual, values)
    assert (outcome.form, outcome.psnr) == ("fill", np.inf)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("masked", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_is_exact_at_one_bit(masked, mode):
    mask = np.triu(np.full((64, 64), masked, np.float32), 1)
    outcome, actual = expanded(mask, bits=1, mode=mode)
    assert_array_equal(actual, mask)
    assert outcome.after < mask.nbytes / 8


@pytest.mark.parametrize("mode", MODES)
def test_non_finite_values_stay_and_spoil_no_others(mode):
    values = normal(2000)
    values[:3] = np.nan, np.inf, -np.inf
    outcome, actual = expanded(values, mode=mode)
    assert_allclose(actual, values, atol=0.05)
    assert 45 < outcome.psnr < np.inf
    outcome, actual = expanded(values, mode=mode, bits=1)
    assert_array_equal(actual, values)
    assert (outcome.form, outcome.saved) == ("kept: too few bits for its non-finite values", 0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("real", [np.float16, np.float64])
def test_other_float_types(real, mode):
    values = normal(8, 1000).astype(real)
    outcome, actual = expanded(values, mode=mode)
    assert_allclose(actual, values, atol=0.1)
    assert outcome.saved > values.nbytes / 4


def test_float16_weights_are_not_narrowed_again_to_be_widened():
    values = normal(8, 1000).astype(np.float16)
    module = parse(f"""
    func.func @main() -> tensor<8x1000xf32> {{
      {constant("half", values)}
      %single = "tfl.dequantize"(%half) : (tensor<8x1000xf16>) -> tensor<8x1000xf32>
      return %single : tensor<8x1000xf32>
    }}""")
    run_passes(module, "quantize-constants")
    assert "f16" not in to_text(module)
    for (actual,) in run_on_litert(module):
        assert_allclose(actual, values, atol=0.02)


def test_float64_beyond_float32_is_kept():
    for values in normal(2000).astype(np.float64) * 1e300, np.full(2000, 1e300):
        assert expanded(values)[0].form == "kept: beyond the range of float32"


def test_equal_constants_are_counted_once():
    values = normal(5000)
    module = parse(f"""
    func.func @main() -> {type_of(values)} {{
      {constant("a", values)} {constant("b", values)}
      %sum = tfl.add %a, %b {{{PLAIN}}} : {type_of(values)}
      return %sum : {type_of(values)}
    }}""")
    before = len(flatbuffer(module))
    first, second = QuantizeConstantsPass().compress(module)
    assert first.saved + second.saved == pytest.approx(before - len(flatbuffer(module)), abs=100)


def test_bad_mode():
    with pytest.raises(QoptError, match="mode must be linear, symmetric or kmeans, not 'lut'"):
        QuantizeConstantsPass(mode="lut")


def test_says_when_there_is_nothing_to_do(capsys):
    run_passes(returning(normal(10)), "quantize-constants")
    assert capsys.readouterr().err == "no float constant reaches min-size\n"


def test_is_deterministic():
    models = {flatbuffer(run_passes(returning(normal(9000)), "quantize-constants{mode=kmeans}")) for _ in range(2)}
    assert len(models) == 1


def reader(op, shapes, result, options="", first=None):
    """A model of one op. The first operand is the model's input, and the rest are constants."""
    arrays = [normal(*shape) for shape in shapes]
    arrays[0] = arrays[0] if first is None else first
    order = range(len(arrays))[:: -1 if op == "gather" else 1]
    result = type_of(np.empty(result, np.float32))
    text = f"""
    func.func @main(%a0: {type_of(arrays[0])}) -> {result} {{
      {"".join(constant(f"a{i}", array) for i, array in enumerate(arrays) if i)}
      %y = "tfl.{op}"({", ".join(f"%a{i}" for i in order)}) {{{options}}}
        : ({", ".join(type_of(arrays[i]) for i in order)}) -> {result}
      return %y : {result}
    }}"""
    return text, arrays[0]


def variable_model(value):
    tensor, handle = type_of(value), '"tfl.var_handle"() {shared_name = "v"} : () -> tensor<!tf_type.resource>'
    return (
        f"""
    func.func @main(%x: {tensor}) -> {tensor} {{
      "tfl.call_once"() {{session_init_function = "init"}} : () -> ()
      %h = {handle}
      %old = "tfl.read_variable"(%h) : (tensor<!tf_type.resource>) -> {tensor}
      %new = tfl.add %old, %x {{{PLAIN}}} : {tensor}
      "tfl.assign_variable"(%h, %new) : (tensor<!tf_type.resource>, {tensor}) -> ()
      return %new : {tensor}
    }}
    func.func private @init() {{
      %h = {handle}
      {constant("value", value)}
      "tfl.assign_variable"(%h, %value) : (tensor<!tf_type.resource>, {tensor}) -> ()
      return
    }}""",
        value / 10,
    )


def several_users(weights):
    tensor = type_of(weights)
    return (
        f"""
    !t = {tensor}
    func.func @main(%x: !t) -> (!t, !t, !t, !t) {{
      {constant("w", weights)}
      %none = "tfl.no_value"() {{value}} : () -> none
      %0 = "tfl.fully_connected"(%x, %w, %none) {{{DENSE}}} : (!t, !t, none) -> !t
      %1 = tfl.mul %x, %w {{{PLAIN}}} : !t
      %2 = "tfl.cos"(%w) : (!t) -> !t
      return %0, %1, %2, %w : !t, !t, !t, !t
    }}""",
        weights.T,
    )


DENSE = f'{PLAIN}, keep_num_dims = false, weights_format = "DEFAULT"'
READERS = {
    "addend": reader("add", [(1, 40, 50), (1, 40, 50)], (1, 40, 50), PLAIN),
    "table": reader("concatenation", [(2, 200), (30, 200)], (32, 200), f"{PLAIN}, axis = 0 : i32"),
    "embedding": reader("embedding_lookup", [(3,), (300, 128)], (3, 128), first=np.int32([7, 0, 299])),
    "gathered": reader("gather", [(3,), (300, 128)], (3, 128), "axis = 0 : i32", first=np.int32([7, 0, 299])),
    "dense": reader("fully_connected", [(2, 32), (1100, 32), (1100,)], (2, 1100), DENSE),
    "matmul": reader("batch_matmul", [(2, 8, 64), (2, 64, 80)], (2, 8, 80)),
    "convolution": reader("conv_2d", [(1, 4, 4, 4), (1100, 3, 3, 4), (1100,)], (1, 2, 2, 1100), CONVOLUTION),
    "depthwise": reader(
        "depthwise_conv_2d",
        [(1, 3, 3, 550), (1, 3, 3, 1100), (1100,)],
        (1, 1, 1, 1100),
        f"{CONVOLUTION}, depth_multiplier = 2 : i32",
    ),
    "slopes": reader("prelu", [(1, 2, 2, 1100), (1, 1, 1100)], (1, 2, 2, 1100)),
    "initial_value": variable_model(normal(8, 200)),
    "initial_vector": variable_model(normal(2000)),
    "initial_zeros": (variable_model(np.zeros((8, 200), np.float32))[0], normal(8, 200)),
    "several_users": several_users(normal(64, 64)),
}


@pytest.mark.parametrize(("mode", "bits"), [*((mode, 8) for mode in MODES), ("linear", 4), ("symmetric", 6)])
@pytest.mark.parametrize("case", READERS)
def test_any_op_may_read_the_constant(case, mode, bits):
    text, x = READERS[case]
    module = parse(text)
    expected, before = next(run_on_litert(module, x)), len(flatbuffer(module))
    outcomes = QuantizeConstantsPass(bits, mode).compress(module)
    assert all(outcome.saved > 0 for outcome in outcomes)
    assert len(flatbuffer(module)) < 0.65 * before
    for outputs in run_on_litert(module, x):
        for actual, wanted in zip(outputs, expected, strict=True):
            assert np.linalg.norm(actual - wanted) < 3.5 * 2.0**-bits * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("case", "axis"), [("depthwise", 3), ("convolution", 0), ("embedding", 0), ("several_users", 0)]
)
def test_channels_follow_the_reader(case, axis):
    assert QuantizeConstantsPass().compress(parse(READERS[case][0]))[0].form == f"linear, int8, axis {axis}"
    assert QuantizeConstantsPass(per_axis=False).compress(parse(READERS[case][0]))[0].form == "linear, int8"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", ["table", "gathered", "dense", "convolution", "depthwise", "initial_value"])
def test_tflite_micro_computes_what_litert_does(case, mode):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    text, x = READERS[case]
    module = run_passes(parse(text), [QuantizeConstantsPass(mode=mode, report=False)])
    micro = runtime.Interpreter.from_bytes(flatbuffer(module), arena_size=1 << 22)
    micro.set_input(x, 0)
    micro.invoke()
    assert_allclose(micro.get_output(0), next(run_on_litert(module, x))[0], atol=1e-4)


def test_litert_alone_needs_only_a_dequantize():
    module = run_passes(parse(READERS["depthwise"][0]), "quantize-constants{target=litert}")
    assert not {"tfl.sub", "tfl.mul"} & {op.name for op in module.walk()}


@pytest.mark.parametrize("case", ["dtln_1", "gru_while", "kv_cache", "mnist_lstm", "resnet8", "wake_vad"])
def test_real_models_keep_their_outputs(shared, case):
    (path,) = (shared / "zoo" / case).glob("*.tflite")
    module = load(path)
    ports = Interpreter(str(path)).get_input_details()
    inputs = [np.zeros(port["shape"], np.float32) for port in ports]
    with np.load(path.with_name("calibration.npz")) as data:
        inputs[0].flat = data[data.files[0]].flat[: inputs[0].size]
    expected = next(run_on_litert(module, *inputs))
    QuantizeConstantsPass(min_size=256).compress(module)
    assert len(flatbuffer(module)) < 0.7 * path.stat().st_size
    for outputs in run_on_litert(module, *inputs):
        for actual, wanted in zip(outputs, expected, strict=True):
            assert np.linalg.norm(actual - wanted) < 0.1 * np.linalg.norm(wanted) + 1e-3
