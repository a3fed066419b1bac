"""A model that is run by a driver: the scripts to calibrate on, those to judge on, and the outputs that count."""

from collections.abc import Iterable, Mapping
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_size, element_type, numpy_dtype, shape_of
from qopt.dialects.tfl import DynamicUpdateSliceOp, interface
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.states import STATE, find_states
from qopt.passes.support import edit
from qopt.runtime.language import Generation, gives_logits, is_language_model, takes_embeddings
from qopt.runtime.ports import Entry, Port
from qopt.runtime.prompts import ways_to_prompt
from qopt.runtime.scripts import Driver, Output, Script, hand_overs, record
from qopt.runtime.state_pairs import declared_pairs
from qopt.runtime.tokens import peek, read_tokens

LEAST_JUDGED_TOKENS = 256
_MOST_EXAMPLES, _HELD_OUT_SHARE = 64, 4


class Driving(NamedTuple):
    """What a user says of how to run a model."""

    data: Any
    state: Mapping[str, str]
    driver: Driver | None
    tokenizer: Path | None


def is_driven(module: ModuleOp, data: Any, driver: Driver | None) -> tuple[bool, Any]:
    """Whether there is a driver, or a language model with tokens or text; and the data, none of it used up."""
    if driver is not None and not callable(driver):
        raise QoptError(f"the driver is {driver!r}; give a function of a session and an example")
    if driver and data is None:
        raise QoptError("a driver needs examples to run the model on; give data")
    if driver or data is None:
        return driver is not None, data
    entries = signatures_of(module)
    if is_language_model(entries):
        return peek(data)
    if takes_embeddings(entries):
        holds_tokens, data = peek(data)
        if holds_tokens:
            raise QoptError(
                "this language model takes embeddings and not tokens; "
                "export it with its embedder, or give a driver from Python"
            )
    return False, data


class DrivenJob(NamedTuple):
    entries: list[Entry]
    scripts: list[Script]
    scored: list[Output]
    pairs: dict[str, str]
    """The output that feeds each state input."""

    @property
    def predicts_tokens(self) -> bool:
        return any(gives_logits(name) for _, name in self.scored)

    @property
    def vocabularies(self) -> set[int]:
        """How many tokens each output of logits chooses among."""
        ports = [port for entry in self.entries for port in entry.outputs]
        return {port.shape[-1] for port in ports if gives_logits(port.name) and port.shape}

    def predictions(self, script: Script) -> int:
        """How many rows of logits a script gives."""
        rows = {
            entry.key: prod(port.shape[:-1])
            for entry in self.entries
            for port in entry.outputs
            if (entry.key, port.name) in self.scored and gives_logits(port.name)
        }
        return sum(rows.get(call.signature, 0) for call in script)

    def is_scored(self, script: Script) -> bool:
        return not {call.signature for call in script}.isdisjoint(key for key, _ in self.scored)

    def held_out(self) -> list[Script]:
        """Some from all over the data, and at most half. None if that would be too few to judge by."""
        scored = list(filter(self.is_scored, self.scripts))
        for count in range(max(len(scored) // _HELD_OUT_SHARE, 1), len(scored) // 2 + 1):
            chosen = [scored[(2 * number + 1) * len(scored) // (2 * count)] for number in range(count)]
            if not self.predicts_tokens or sum(map(self.predictions, chosen)) >= LEAST_JUDGED_TOKENS:
                return chosen
        return []

    def split(self) -> tuple[list[Script], list[Script]]:
        """The scripts to calibrate on, and those that are held out."""
        if held_out := self.held_out():
            return without(self.scripts, held_out), held_out
        if not self.predicts_tokens:
            raise QoptError("there is only one example, so none is left to judge the model on; give more")
        raise QoptError(
            f"the data gives {sum(map(self.predictions, self.scripts)):,} tokens to predict, and {LEAST_JUDGED_TOKENS} "
            "must be held out to judge the model on, and as many be left to calibrate it; give a few thousand"
        )


def without(scripts: list[Script], others: list[Script]) -> list[Script]:
    return [script for script in scripts if not any(script is other for other in others)]


def open_driven_job(
    module: ModuleOp, driving: Driving, most_tokens: int, decoded: int, holds_out: bool = True
) -> DrivenJob:
    """Also marks the state pairs of `module`. Of tokens, it takes `most_tokens`, and has `decoded` of them decoded."""
    entries = signatures_of(module)
    if not entries:
        raise QoptError("a driver calls signatures, and the model has none; convert it again with signatures")
    pairs = _namesakes(entries) | declared_pairs(entries, driving.state)
    mark_pairs(module, pairs)

    def scripts_of(driver: Driver, examples: Iterable[Any]) -> list[Script]:
        return [script for example in examples if (script := record(driver, example, entries, pairs))]

    if driving.driver:
        if isinstance(driving.data, str | Path | Mapping) or not isinstance(driving.data, Iterable):
            raise QoptError("with a driver, the data is a list of its examples; load them first")
        scripts = scripts_of(driving.driver, islice(driving.data, _MOST_EXAMPLES))
        return DrivenJob(entries, scripts, _results(entries, scripts, pairs), pairs)

    generation = Generation(entries, pairs, _cache_length(module))
    tokens = read_tokens(driving.data, driving.tokenizer, generation.vocabulary)
    job = DrivenJob(entries, [], [generation.logits], pairs)
    for prompts in ways_to_prompt(tokens, generation, most_tokens, decoded):
        job = job._replace(scripts=scripts_of(generation, prompts))
        if not holds_out or job.held_out():
            break
    return job


def signatures_of(module: ModuleOp) -> list[Entry]:
    """Ports go by their names in the signature. This reads the IR, as loading a large model takes gigabytes."""
    return [
        Entry(
            key,
            0,
            _ports(interface.inputs(function), function.function_type.inputs.data, number),
            _ports(interface.outputs(function), function.function_type.outputs.data, number),
        )
        for function in entry_functions(module)
        for number, key in enumerate(interface.signature_keys(function))
    ]


def _ports(ports: list[interface.Port], types: Iterable[Attribute], signature: int) -> list[Port]:
    found = []
    for index, (port, type_) in enumerate(zip(ports, types, strict=True)):
        name, shape, params = port.signature_name(signature), shape_of(type_) or (), params_of(type_)
        element = element_type(type_)
        dtype = params.storage.dtype if params else numpy_dtype(element) if element_size(element) else np.dtype(object)
        scale, zero_point = (params.scale, params.zero_point) if params else (0.0, 0)
        if name:
            found.append(Port(name, name, index, tuple(map(abs, shape)), shape, dtype, scale, zero_point))
    return found


def _namesakes(entries: list[Entry]) -> dict[str, str]:
    """A cache has one name and shape where it goes into a signature and where it comes out."""
    sides = [({(p.name, p.shape) for p in entry.outputs}, entry.inputs) for entry in entries]
    return {port.name: port.name for given, inputs in sides for port in inputs if (port.name, port.shape) in given}


def mark_pairs(module: ModuleOp, pairs: Mapping[str, str]) -> None:
    fed = {source: name for name, source in pairs.items()}
    taken = {name: fed[source] for name, source in pairs.items()}
    sides = (taken, interface.inputs, interface.set_inputs), (fed, interface.outputs, interface.set_outputs)
    for function in entry_functions(module):
        for states, get_ports, set_ports in sides:
            ports = get_ports(function)
            for port in ports:
                if state := states.get(port.signature_name() or ""):
                    port.attributes[STATE] = StringAttr(state)
            set_ports(function, ports)


def _results(entries: list[Entry], scripts: list[Script], pairs: Mapping[str, str]) -> list[Output]:
    """The real-valued outputs that are neither state nor handed to another call."""
    called = {call.signature for script in scripts for call in script}
    used = {output for output, _ in hand_overs(scripts)}
    results = [
        (entry.key or "", port.name)
        for entry in entries
        for port in entry.outputs
        if entry.key in called and port.is_real and port.name not in pairs.values()
    ]
    if not results:
        raise QoptError("the driver's calls give nothing to judge the model by; call a signature that has a result")
    return [output for output in results if output not in used] or results


def _cache_length(module: ModuleOp) -> int | None:
    """The shortest axis along which a state is updated in part."""
    caches = {shape_of(value.type) for state in find_states(module) for value in state.reads}
    updates = [op for op in edit.ops_in(module) if isinstance(op, DynamicUpdateSliceOp)]
    lengths = []
    for op in updates:
        whole, part = (shape_of(value.type) or () for value in op.operands[:2])
        if whole in caches:
            lengths += [size for size, updated in zip(whole, part, strict=False) if updated < size]
    return min(lengths, default=None)
