"""Properties of the whole pipeline that need no reference."""

import pytest
from random_graphs import Graph

from qopt.api import parse, run_passes, to_text
from qopt.dialects.tensors import element_type
from qopt.dialects.tfl.interface import location_names
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support.edit import ops_in

REST = "quantize,post-quantize,quantize-variables"


@pytest.mark.parametrize(
    "options", ["", "quantize-signed", "quantize-signed post-training-quantize activation-number-of-bits=16"]
)
def test_random_graphs_stay_valid_and_keep_their_locations(options):
    for seed in range(25):
        module = parse(Graph(seed, calibrated=0.7).text)
        run_passes(module, f"prepare-quantize{{{options}}},{REST}", verify_each=True)
        once = to_text(module)
        assert to_text(run_passes(module, "quantize-variables")) == once

        run_passes(module, "quantize,post-quantize")
        for variable in find_variables(module):
            values = [op.results[0] for op in variable.reads] + [op.operands[1] for op in variable.assigns]
            assert len({element_type(value.type) for value in values}) == 1
        # A conversion of an argument has the argument's place in the file.
        computed = [op for op in ops_in(module) if op.name.startswith("tfl.") and "quantize" not in op.name]
        assert all(location_names(op.location) == [f"graph{seed}"] for op in computed)


def test_one_range_crosses_a_long_chain():
    count, type_ = 3000, "tensor<2xf32>"
    chain = [f'%{i + 1} = "tfl.maximum"(%{i}, %{i}) : ({type_}, {type_}) -> {type_}' for i in range(count)]
    stats = f'%y = "quantfork.stats"(%{count}) {{layerStats = dense<[0.0, 255.0]> : {type_}}} : ({type_}) -> {type_}'
    text = "\n".join([f"func.func @main(%0: {type_}) -> {type_} {{", *chain, stats, f"return %y : {type_}", "}"])
    result = to_text(run_passes(parse(text), f"prepare-quantize,{REST}"))
    assert result.count("tfl.maximum") == count
    assert "xf32" not in result
