"""Under their short names, the passes keep what a program computes, on every runtime."""

import numpy as np
import pytest
from random_graphs import FRAME, Graph
from runtimes import RUNTIMES, run_steps

from qopt.api import load, parse, run_passes, to_text
from qopt.dialects.quant import params_of
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import dense
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit

COUNTING = [[np.full(2, value, np.float32)] for value in (1, 2, 3)]


def six_passes(bits):
    prepare = f"prepare-quantize{{quantize-signed post-training-quantize activation-number-of-bits={bits}}}"
    return f"{prepare},quantize,post-quantize,quantize-variables,quantize,post-quantize"


def runnable(module):
    return run_passes(module, "initialize-variables,separate-accesses")


def record_statistics(text, steps):
    """The module with true ranges in its statistics, and the values of its outputs. None if a tensor is ill scaled."""
    probe, module = parse(text), parse(text)
    (function,) = edit.functions(probe)
    end, recorded = edit.entry_block(function).last_op, [op for op in probe.walk() if type(op) is StatsOp]
    count = len(end.operands)
    end.operands = [*end.operands, *(stats.results[0] for stats in recorded)]
    edit.update_signature(function)
    for stats in recorded:
        edit.replace(stats, stats.operands[0])
    values = run_steps(runnable(probe), "builtin", steps)
    for stats, seen in zip([op for op in module.walk() if type(op) is StatsOp], values[count:], strict=True):
        stats.properties["layerStats"] = dense(np.array([seen.min(), seen.max()], np.float32))
    peaks = [np.abs(seen).max() for seen in values]
    return (module, values[:count]) if all(0.1 < peak < 20 for peak in peaks) else None


class SmoothGraph(Graph):
    """Without the ops that magnify rounding error without bound, or that TFLite Micro lacks even in float."""

    def __init__(self, seed):
        super().__init__(seed, steps=5, calibrated=1, leave_out=["selection"], largest_bias=1)

    def compute(self, name, operands, properties="", type_=FRAME):
        if name in ("rsqrt", "div", "pow", "l2_normalization"):
            return super().compute("reverse_v2", [operands[0], self.integers([3])])
        return super().compute(name, operands, properties, type_)


@pytest.mark.parametrize(("bits", "tolerance"), [(8, 0.03), (16, 0.01)])
def test_six_passes_keep_the_meaning_of_random_graphs(bits, tolerance):
    tried = 0
    for seed in (*range(60), 314):  # XNNPACK delays a read in the last one.
        steps = np.random.default_rng(seed).uniform(-2, 2, (8, 2, 1, 2, 2, 3)).astype(np.float32)
        calibrated = record_statistics(SmoothGraph(seed).text, steps)
        if calibrated is None:
            continue
        module, expected = calibrated
        runnable(run_passes(module, six_passes(bits)))
        tried += 1
        for runtime in RUNTIMES:
            for found, wanted in zip(run_steps(module, runtime, steps), expected, strict=True):
                error = np.sqrt(np.mean((found - wanted) ** 2))
                assert error < tolerance * max(np.abs(wanted).max(), 1), (seed, runtime, to_text(module))
    assert tried >= 40


def with_statistics(name, value, low, high):
    stats = f"<{{layerStats = dense<[{low:.1f}, {high:.1f}]> : tensor<2xf32>}}>"
    return f'%{name} = "quantfork.stats"(%{value}) {stats} : (!f) -> !f'


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("bits", [8, 16])
def test_a_clamp_does_not_clip_its_operand_for_other_users(runtime, bits):
    text = f"""!f = tensor<1x9xf32>
    func.func @main(%x: !f) -> (!f, !f) {{
      {with_statistics("a", "x", -8, 8)}
      %0 = "tfl.relu6"(%a) : (!f) -> !f
      {with_statistics("clamped", "0", 0, 6)}
      %1 = "tfl.maximum"(%a, %clamped) : (!f, !f) -> !f
      {with_statistics("greater", "1", 0, 8)}
      %2 = tfl.sub %a, %greater {{fused_activation_function = "NONE"}} : !f
      {with_statistics("rest", "2", -8, 0)}
      return %clamped, %rest : !f, !f
    }}"""
    x = np.linspace(-8, 8, 9, dtype=np.float32)[None]
    module = run_passes(parse(text), six_passes(bits))
    assert "xf32" not in to_text(module)
    clamped, rest = run_steps(module, runtime, [[x]])
    np.testing.assert_allclose([clamped[0], rest[0]], [x.clip(0, 6), np.minimum(x, 0)], atol=20 / 2**bits)


def test_a_narrow_operand_does_not_decide_for_a_wide_one():
    text = f"""!f = tensor<1x9xf32>
    func.func @main(%x: !f) -> (!f, !f) {{
      {with_statistics("a", "x", -8, 8)}
      %0 = "tfl.logistic"(%a) : (!f) -> !f
      {with_statistics("unit", "0", 0, 1)}
      %1 = "tfl.abs"(%a) : (!f) -> !f
      {with_statistics("size", "1", 0, 8)}
      %2 = "tfl.maximum"(%unit, %size) : (!f, !f) -> !f
      {with_statistics("greater", "2", 0, 8)}
      %3 = tfl.sub %a, %a {{fused_activation_function = "NONE"}} : !f
      {with_statistics("zero", "3", 0, 1)}
      %4 = "tfl.maximum"(%greater, %zero) : (!f, !f) -> !f
      {with_statistics("greatest", "4", 0, 8)}
      %5 = "tfl.minimum"(%unit, %unit) : (!f, !f) -> !f
      {with_statistics("half", "5", 0, 1)}
      %6 = "tfl.minimum"(%half, %zero) : (!f, !f) -> !f
      {with_statistics("least", "6", 0, 0)}
      return %greatest, %least : !f, !f
    }}"""
    x = np.linspace(-8, 8, 9, dtype=np.float32)[None]
    greatest, _ = run_steps(run_passes(parse(text), six_passes(8)), "builtin", [[x]])
    np.testing.assert_allclose(greatest[0], np.maximum(abs(x), 0.5), atol=0.1)


def delay(reads, assigned):
    """Returns the last input. Each read, and the assigned value, is rounded to a type unless that is None."""

    def rounded(name, value, element):
        if element is None:
            return f'%{name} = "tfl.abs"(%{value}) : (!f) -> !f'
        type_ = f"tensor<2x!quant.uniform<{element}>>"
        return f"""%{name}q = "tfl.quantize"(%{value}) <{{qtype = {type_}}}> : (!f) -> {type_}
        %{name} = "tfl.dequantize"(%{name}q) : ({type_}) -> !f"""

    lines = [
        f'%r{i} = "tfl.read_variable"(%h) : (!h) -> !f\n{rounded(f"y{i}", f"r{i}", element)}'
        for i, element in enumerate(reads)
    ]
    body, types = "\n".join(lines), ", ".join("!f" for _ in reads)
    return f"""!f = tensor<2xf32>
    !h = tensor<*x!tf_type.resource>
    func.func @main(%x: !f) -> ({types}) {{
      %h = "tfl.var_handle"() <{{shared_name = "last"}}> : () -> !h
      {body}
      {rounded("new", "x", assigned)}
      "tfl.assign_variable"(%h, %new) : (!h, !f) -> ()
      return {", ".join(f"%y{i}" for i in range(len(reads)))} : {types}
    }}"""


@pytest.mark.parametrize(
    ("reads", "assigned", "runtimes"),
    [
        (["i8:f32, 0.25", "i8:f32, 0.002"], None, RUNTIMES),
        (["i8:f32, 0.002", "i8:f32, 0.25"], "i16:f32, 0.0005", RUNTIMES),
        (["i8:f32, 0.002", None], None, RUNTIMES),
        (["i8:f32, 0.002", None], "i8:f32, 0.25", RUNTIMES),
        (["u8:f32, 0.25:7"], "i16:f32, 0.0005", RUNTIMES[:2]),
        (["i4:f32, 1.0"], "i8:f32, 0.25", RUNTIMES[:2]),
        (["i8:f32:0, {0.5, 0.25}"], "i8:f32, 0.125", RUNTIMES[:2]),
        (["i8:f32, 0.125"], "i8:f32:0, {0.5, 0.25}", RUNTIMES[:2]),
    ],
)
def test_a_variable_gives_each_read_what_it_got_in_float(reads, assigned, runtimes):
    before = runnable(parse(delay(reads, assigned)))
    after = runnable(run_passes(parse(delay(reads, assigned)), "quantize-variables,quantize"))
    for runtime in runtimes:
        expected = run_steps(before, runtime, COUNTING)
        np.testing.assert_allclose(run_steps(after, runtime, COUNTING), expected, atol=0.002)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_shared_semantics(shared, runtime):
    def read(name):
        return load(shared / "semantics" / f"{name}.mlir")

    def counted(module):
        return run_steps(run_passes(module, "initialize-variables"), runtime, COUNTING)[0][:, 0]

    # TFLite Micro cannot quantize to uint8 or int4, nor along an axis, before the pass or after.
    others = [] if runtime == "micro" else ["no-kernel-requantize", "per-axis-requantize", "int4-requantize"]
    for name in ("conflicting-reads", *others):
        assert counted(run_passes(read(name), "quantize-variables")) == pytest.approx([0, 1, 2], abs=0.01), name
    separated = run_passes(read("read-across-assign"), "quantize-variables,separate-accesses")
    assert counted(separated) == pytest.approx([1, 1, 1])

    x = np.linspace(-4, 4, 8, dtype=np.float32)[None]
    for name, bits, expected in (("relu6", 8, x.clip(0, 6)), ("sixteen-bits", 16, x[:, ::-1].clip(0, 6))):
        (found,) = run_steps(run_passes(read(name), six_passes(bits)), runtime, [[x]])
        np.testing.assert_allclose(found[0], expected, atol=8 / 2**bits)

    variables = find_variables(run_passes(read("sibling-modules"), "quantize-variables"))
    assert [params_of(variable.reads[0].results[0].type).scale for variable in variables] == [0.125, 0.5]
