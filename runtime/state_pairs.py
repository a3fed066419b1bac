"""Decides which outputs are fed back to which inputs."""

from collections.abc import Collection, Mapping

from qopt.dialects.errors import QoptError, suggestion
from qopt.runtime.ports import Entry, Port
from qopt.runtime.runner import Pair


def declared_pairs(entries: list[Entry], state: Mapping[str, str]) -> dict[str, str]:
    """The user's pairs, which may use signature names, by tensor name."""
    pairs: dict[str, str] = {}
    for input_name, output_name in state.items():
        for entry, target in _find(entries, "input", input_name):
            sources = _find(entries, "output", output_name)
            source = next((port for owner, port in sources if owner is entry), sources[0][1])
            if not _can_feed(source, target):
                raise QoptError(
                    f"output {source} is {_describe(source)}, so it cannot feed input {target}, "
                    f"which is {_describe(target)}; pair tensors of one type and shape"
                )
            pairs[target.name] = source.name
    return pairs


def inferred_pairs(entries: list[Entry], declared: Mapping[str, str], fed: Collection[str]) -> dict[str, str]:
    """Pair each input that has no data and is not `declared` with the only output that could feed it."""
    pairs: dict[str, str] = {}
    for entry in entries:
        if both := [port for port in entry.inputs if port.name in fed and port.name in declared]:
            raise QoptError(f"input {both[0]} is state, so it takes no data; remove its array, or its --state")
        if not any(port.name in fed for port in entry.inputs):
            continue
        starved = [port for port in entry.inputs if port.name not in fed and port.name not in declared]
        free = [port for port in entry.outputs if port.name not in declared.values()]
        for target in starved:
            candidates = [port for port in free if _can_feed(port, target)]
            rivals = [port for port in starved if any(_can_feed(candidate, port) for candidate in candidates)]
            if not candidates:
                raise QoptError(
                    f"input {target} has no data, and no output is {_describe(target)} as its state would be; "
                    "add an array for it to the data"
                )
            if len(candidates) > 1 or len(rivals) > 1:
                raise QoptError(
                    f"there is no data for {' and '.join(f'input {port}' for port in rivals)}, which could be state "
                    f"fed by {' or '.join(f'output {port}' for port in candidates)}; "
                    "choose with --state IN=OUT, or add the data"
                )
            pairs[target.name] = candidates[0].name
    sources = {*declared.values(), *pairs.values()}
    if pairs and all(port.name in sources for entry in entries for port in entry.outputs):
        name, source = list(pairs.items())[-1]
        raise QoptError(
            f"input '{name}' has no data, and pairing it with output '{source}' would leave the model no result; "
            f"add an array for it, or if it is state, say so with --state {name}={source}"
        )
    return pairs


def shared_states(entries: list[Entry], pairs: Mapping[str, str]) -> tuple[Pair, ...]:
    """Ports of one name and shape in several signatures are one state, as a prefill's and a decode's cache are."""
    inputs = {port.name: port for entry in entries for port in entry.inputs}
    outputs = {port.name: port for entry in entries for port in entry.outputs}
    namesakes: dict[tuple[object, ...], list[str]] = {}
    for port in outputs.values():
        namesakes.setdefault(_identity(port), []).append(port.name)
    states: dict[tuple[object, ...], Pair] = {}
    for name, source in pairs.items():
        earlier = states.get(_identity(inputs[name]), Pair((), ()))
        sources = dict.fromkeys((*earlier.outputs, source, *namesakes[_identity(outputs[source])]))
        states[_identity(inputs[name])] = Pair((*earlier.inputs, name), tuple(sources))
    return tuple(states.values())


def _identity(port: Port) -> tuple[object, ...]:
    return port.label, port.dtype, port.shape


def _find(entries: list[Entry], side: str, name: str) -> list[tuple[Entry, Port]]:
    ports = [(entry, port) for entry in entries for port in (entry.inputs if side == "input" else entry.outputs)]
    found = [pair for pair in ports if pair[1].name == name] or [pair for pair in ports if pair[1].alias == name]
    if not found:
        names = [known for _, port in ports for known in (port.name, port.alias) if known]
        raise QoptError(
            f"the model has no {side} '{name}' to use as state; it has {', '.join(str(port) for _, port in ports)}"
            + suggestion(name, names)
        )
    return found


def _can_feed(source: Port, target: Port) -> bool:
    if source.dtype != target.dtype or len(source.shape) != len(target.shape):
        return False
    sizes = zip(source.shape, target.shape, target.declared_shape, strict=True)
    return all(given == wanted or declared == -1 for given, wanted, declared in sizes)


def _describe(port: Port) -> str:
    return f"{port.dtype}{list(port.shape)}"
