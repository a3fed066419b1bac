"""What is demanded of a model's inputs and outputs, kept as an attribute of each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from qopt.dialects.errors import QoptError, suggestion
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import interface
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.states import STATE
from qopt.targets import PortSpec, Target

PORT = "qopt.port"
"""`TYPE:SCALE:ZERO_POINT`, of which any part may be empty."""


@dataclass(frozen=True)
class End:
    """An input or output of an entry function."""

    function: FuncOp
    is_input: bool
    position: int
    side: list[interface.Port] = field(compare=False, repr=False)
    """All the inputs or all the outputs, which are read once and shared by their ends."""

    @property
    def port(self) -> interface.Port:
        return self.side[self.position]

    @property
    def value(self) -> SSAValue:
        return (self.function.args if self.is_input else interface.returned_values(self.function))[self.position]

    @property
    def names(self) -> list[str]:
        """Those in signatures, and then the tensor's."""
        port = self.port
        return [name for name in (*port.signature_names, port.name) if name]

    @property
    def label(self) -> str:
        return next(iter(self.names), f"{'input' if self.is_input else 'output'}{self.position}")

    @property
    def state(self) -> Attribute | None:
        """The same for all ends of one state pair."""
        return self.port.attributes.get(STATE)

    @property
    def spec(self) -> PortSpec | None:
        text = self.port.attributes.get(PORT)
        return PortSpec.parse(text.data) if isinstance(text, StringAttr) else None

    def set_spec(self, spec: PortSpec | None) -> None:
        self.port.attributes.pop(PORT, None)
        if spec:
            self.port.attributes[PORT] = StringAttr(str(spec))
        (interface.set_inputs if self.is_input else interface.set_outputs)(self.function, self.side)


def ends_of(function: FuncOp) -> Iterator[End]:
    for is_input, side in ((True, interface.inputs(function)), (False, interface.outputs(function))):
        yield from (End(function, is_input, position, side) for position in range(len(side)))


def find_ends(module: ModuleOp) -> list[End]:
    return [end for function in entry_functions(module) for end in ends_of(function)]


def mark_ports(module: ModuleOp, wanted: Mapping[str, str], target: Target) -> None:
    """Records the user's demands, by name, and the target's. What holds for one end of a state holds for all."""
    ends, specs = find_ends(module), dict[End, PortSpec]()
    for end in ends:
        if (spec := target.inputs if end.is_input else target.outputs) and is_float(end.value.type) and not end.state:
            specs[end] = spec
    for name, text in wanted.items():
        spec, named = PortSpec.parse(text), [end for end in ends if name in (*end.names, end.label)]
        if not named:
            known = [end.label for end in ends]
            hint = suggestion(name, known) or f"; there are {', '.join(known)}"
            raise QoptError(f"there is no input or output '{name}'{hint}")
        states = {end.state for end in named if end.state}
        for end in (end for end in ends if end in named or end.state in states):
            if not is_float(end.value.type):
                raise QoptError(
                    f"'{end.label}' holds no real values, so its type cannot change; leave it out of --port"
                )
            if specs.setdefault(end, spec) != spec:
                raise QoptError(f"'{end.label}' cannot be {text}, as it has to be {specs[end]}; leave it out of --port")
    for end, spec in specs.items():
        end.set_spec(spec)
