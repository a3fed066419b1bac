"""The source file, which is both C11 and C++11: the model, its golden steps, and the functions of the header."""

from collections.abc import Iterable, Iterator
from string import Template

from qopt.formats.firmware.contents import Firmware, literal

_A_LINE = 20

_SOURCE = Template("""\
/* Written by qopt. */
#include "$header"

#include <string.h>
#ifndef __cplusplus
#include <stdalign.h>
#endif

void ${name}_start(${name}_state *state) {
  memset(state, 0, sizeof(*state));
$start}

int ${name}_step(const ${name}_engine *engine, ${name}_state *state) {
  (void)state;
$load  if (engine->invoke(engine->context) != 0) return 1;
$save  return 0;
}

$golden
int ${name}_check(const ${name}_engine *engine, ${name}_state *state) {
  ${name}_start(state);
  for (int step = 0; step < ${NAME}_GOLDEN_STEPS; ++step) {
$feed    if (${name}_step(engine, state) != 0) return step + 1;
$compare  }
  return 0;
}

alignas(16) const unsigned char ${name}_data[${NAME}_DATA_SIZE] = {
$data};
""")

_COMPARE = Template("""\
    for (int i = 0; i < ${PORT}_SIZE; ++i) {
      $wide error = ($wide)((const $type *)engine->outputs[$index])[i] - golden_output$index[step][i];
      if (!(error <= ${PORT}_TOLERANCE && -error <= ${PORT}_TOLERANCE)) return step + 1;
    }
""")


def source_text(firmware: Firmware, name: str, header: str) -> str:
    state, starts = firmware.state, {index: firmware.inputs[index].zero_point or 0 for index in firmware.state}
    return _SOURCE.substitute(
        name=name,
        NAME=name.upper(),
        header=header,
        start="".join(f"  memset(state->input{i}, {byte}, sizeof(state->input{i}));\n" for i, byte in starts.items()),
        load="".join(f"  memcpy(engine->inputs[{i}], state->input{i}, sizeof(state->input{i}));\n" for i in state),
        save="".join(
            f"  memcpy(state->input{i}, engine->outputs[{state[i]}], sizeof(state->input{i}));\n" for i in state
        ),
        golden="".join(_golden(firmware)),
        feed="".join(
            f"    memcpy(engine->inputs[{i}], golden_input{i}[step], sizeof(golden_input{i}[step]));\n"
            for i in firmware.fed
        ),
        compare="".join(_comparisons(firmware, name.upper())),
        data=_lines(map(str, firmware.model), "  "),
    )


def _lines(items: Iterable[str], indent: str) -> str:
    listed = list(items)
    return "".join(f"{indent}{', '.join(listed[at : at + _A_LINE])},\n" for at in range(0, len(listed), _A_LINE))


def _golden(firmware: Firmware) -> Iterator[str]:
    steps = firmware.golden
    tables = [(f"input{i}", firmware.inputs[i], [step.inputs[i] for step in steps]) for i in firmware.fed]
    tables += [(f"output{i}", firmware.outputs[i], [step.outputs[i] for step in steps]) for i in firmware.checked]
    for name, port, arrays in tables:
        yield f"static const {port.c_type} golden_{name}[{len(steps)}][{port.size}] = {{\n"
        for array in arrays:
            values = array.astype(float if port.type == "float32" else int).ravel().tolist()
            yield f"  {{\n{_lines(map(literal, values), '    ')}  }},\n"
        yield "};\n"


def _comparisons(firmware: Firmware, prefix: str) -> Iterator[str]:
    for index in firmware.checked:
        type_ = firmware.outputs[index].c_type
        wide = "float" if type_ == "float" else "int64_t"
        yield _COMPARE.substitute(PORT=f"{prefix}_OUTPUT{index}", index=index, type=type_, wide=wide)
