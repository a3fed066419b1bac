"""A model as a series of small ones, each with the same signatures, that hand their tensors on to the next."""

from collections import defaultdict
from collections.abc import Collection, Container
from typing import NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from qopt.dialects.tfl import interface
from qopt.passes.analysis.flow import entry_functions, function_name
from qopt.passes.analysis.reach import callees, initializers
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.staging.cuts import is_given, number_stages, operands_of
from qopt.passes.support import edit
from qopt.runtime.playback import RESET
from qopt.runtime.ports import ADDED_PREFIX
from qopt.runtime.scripts import Call, Output, Script, hand_overs


class Stage(NamedTuple):
    module: ModuleOp
    copies: dict[SSAValue, SSAValue]
    """What each of the model's values is here."""
    inputs: dict[str, list[str]]
    """Their names, by signature."""
    outputs: set[Output]
    taps: dict[Output, SSAValue]
    """The outputs that were asked for, to look inside the model."""
    handed_on: set[Output]
    """What later stages need, of this one and of earlier ones."""

    def without(self, unread: Collection[Output]) -> ModuleOp:
        """A copy that does not give these outputs, nor compute what only they need."""
        module = self.module.clone()
        for function in entry_functions(module):
            keys, ports = interface.signature_keys(function), interface.outputs(function)
            dropped = [
                index
                for index, port in enumerate(ports)
                if all((key, port.signature_name(number)) in unread for number, key in enumerate(keys))
            ]
            if 0 < len(dropped) < len(ports):
                for index in reversed(dropped):
                    interface.remove_output(function, index)
                erase_dead_ops(function)
        return module

    def part_of(self, script: Script) -> Script:
        """The same calls, with only the inputs that this stage takes."""
        return [
            Call(key, {name: given[name] for name in self.inputs.get(key, ()) if name in given})
            for key, given in script
        ]


class Stages:
    """The signatures that `scripts` call, and what initializes their variables, cut up. `module` is not changed."""

    def __init__(self, module: ModuleOp, scripts: list[Script]) -> None:
        self._module = module
        by_key = {key: function for function in entry_functions(module) for key in interface.signature_keys(function)}
        called = dict.fromkeys(by_key[call.signature] for script in scripts for call in script)
        self._keys = {function: interface.signature_keys(function) for function in called}
        self._keys |= {function: (f"{RESET}/{function_name(function)}",) for function in initializers(module)}

        inputs = {port: value for function in called for port, value in _named(function, is_input=True)}
        outputs = {port: value for function in called for port, value in _named(function, is_input=False)}
        handed = [(output, outputs[output], inputs[port]) for output, port in hand_overs(scripts) if port in inputs]
        self._stages = number_stages(module, list(self._keys), [(source, target) for _, source, target in handed])
        self._homes: dict[SSAValue, int] = {value: stage for op, stage in self._stages.items() for value in op.results}
        for _, source, target in handed:  # An input that is only returned has to wait for its value.
            self._homes[target] = max(self._homes.get(target, 0), self._homes.get(source, 0))

        self._ops: dict[tuple[int, Operation | None], list[Operation]] = defaultdict(list)
        self._last_uses: dict[SSAValue, int] = {}
        for op, stage in self._stages.items():
            self._ops[stage, op.parent_op()].append(op)
            self._last_uses |= {value: max(stage, self._last_uses.get(value, 0)) for value in operands_of(op)}
        values = dict.fromkeys([*inputs.values(), *self._homes])
        self._names = {value: f"{ADDED_PREFIX}{number}" for number, value in enumerate(values)}
        self._spans = [
            ((key, self._names[value]), self._homes[value], last)
            for value, last in self._last_uses.items()
            if edit.producer(value) in self._stages
            for key in self._keys[cast(FuncOp, value.owner.parent_op())]
            if self._homes[value] < last
        ]
        self._spans += [(out, self._homes.get(source, 0), self._last_uses.get(to, 0)) for out, source, to in handed]

    def __len__(self) -> int:
        return max(self._stages.values(), default=0) + 1

    def stage_of(self, op: Operation) -> int | None:
        """None if the op is never run."""
        return self._stages.get(op)

    def extract(self, number: int, tapped: Container[object] = ()) -> Stage:
        """A stage also gives those of the `tapped` values that it computes, and the inputs that it is last to read."""
        handed_on = {output for output, first, last in self._spans if first <= number < last}
        stage = Stage(ModuleOp([]), {}, {}, set(), {}, handed_on)
        ops = []
        for function in self._keys:
            ops += self._ops[number, function]
            self._add_function(stage, number, function, tapped)
        stage.module.body.block.add_ops(callee.clone() for callee in callees(self._module, ops))
        return stage

    def _add_function(self, stage: Stage, number: int, function: FuncOp, tapped: Container[object]) -> None:
        ops, keys, block = self._ops[number, function], self._keys[function], Block()
        arguments = dict[SSAValue, interface.Port](zip(function.args, interface.inputs(function), strict=True))
        inputs: list[interface.Port] = []

        def copy_of(value: SSAValue) -> SSAValue:
            if value not in stage.copies and is_given(value):
                add(cast(Operation, value.owner))
            elif value not in stage.copies:
                stage.copies[value] = block.insert_arg(value.type, len(block.args))
                inputs.append(arguments.get(value) or self._port(value))
            return stage.copies[value]

        def add(op: Operation) -> None:
            for value in operands_of(op):
                copy_of(value)
            block.add_op(op.clone(stage.copies, clone_name_hints=False))

        for op in ops:
            add(op)
        returned = zip(interface.returned_values(function), interface.outputs(function), strict=True)
        outputs = [(value, port) for value, port in returned if self._homes.get(value, 0) == number]
        own = [result for op in ops for result in op.results]
        own += [value for value in function.args if self._last_uses.get(value, 0) == number]
        for value in own:
            if value in tapped or self._last_uses.get(value, 0) > number:
                outputs.append((value, self._port(value)))
            if value in tapped:
                stage.taps.update({(key, self._names[value]): value for key in keys})
        if not ops and not outputs:
            return
        block.add_op(ReturnOp(*[copy_of(value) for value, _ in outputs]))
        types = block.arg_types, [value.type for value, _ in outputs]
        part = FuncOp(function_name(function), types, Region(block))
        interface.set_signature_keys(part, keys)
        interface.set_inputs(part, inputs)
        interface.set_outputs(part, [port for _, port in outputs])
        stage.module.body.block.add_op(part)
        for (key, name), _ in _named(part, is_input=True):
            stage.inputs.setdefault(key, []).append(name)
        stage.outputs.update(output for output, _ in _named(part, is_input=False))

    def _port(self, value: SSAValue) -> interface.Port:
        return interface.Port(signature_names=(self._names[value],))


def _named(function: FuncOp, is_input: bool) -> list[tuple[tuple[str, str], SSAValue]]:
    """Each input or each output, by signature and name."""
    ports = interface.inputs(function) if is_input else interface.outputs(function)
    values = function.args if is_input else interface.returned_values(function)
    return [
        ((key, port.signature_name(number) or ""), value)
        for number, key in enumerate(interface.signature_keys(function))
        for port, value in zip(ports, values, strict=True)
    ]
