"""Decides which outputs are fed back to which inputs."""

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import IntEnum

from qopt.dialects.errors import QoptError, suggestion
from qopt.runtime.ports import Entry, Port
from qopt.runtime.runner import Pair
from qopt.runtime.state_names import are_named_as_pair, expand_pattern, is_named_as_state, partners_by_name


class Link(IntEnum):
    """How an output comes from an input. The greater, the more it looks like that input's next value."""

    NONE = 0
    ALONE = 1
    """From it and no other input. As its next value, that would never see any data."""
    COMPUTED = 2
    GATED = 3
    """It is scaled and something is added, as in a GRU, an LSTM's cell or a running mean."""
    SHIFTED = 4
    """Its elements are moved, and joined by others, as in a cache."""


LinkOf = Callable[[Port, Port], Link]
"""Takes an input and an output."""
CarriersOf = Callable[[Port], Iterable[str]]
"""The outputs whose link to an input is gated or shifted."""


def declared_pairs(entries: list[Entry], state: Mapping[str, str]) -> dict[str, str]:
    """The user's pairs, which may use signature names and patterns, by tensor name."""
    pairs: dict[str, str] = {}
    for input_name, output_name in _without_patterns(entries, state).items():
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


def state_signs(entries: list[Entry], carriers: CarriersOf) -> dict[str, int]:
    """For each input, how many of three signs of state it has: a partner by name, one by dataflow, and its own name."""
    signs = {}
    for entry in entries:
        outputs = {port.name: port for port in entry.outputs}
        for target, partners in partners_by_name(entry.inputs, entry.outputs).items():
            by_dataflow = [outputs[name] for name in carriers(target) if name in outputs]
            by_own_name = entry.outputs if is_named_as_state(target) else []
            signs[target.name] = sum(
                any(_can_feed(source, target) for source in sources) for sources in (partners, by_dataflow, by_own_name)
            )
    return signs


def inferred_pairs(
    entries: list[Entry], declared: Mapping[str, str], fed: Collection[str], links: LinkOf
) -> dict[str, str]:
    """Pair each input that has no data and is not `declared` with an output: by name, else by shape and dataflow."""
    pairs, taken = dict[str, str](), set(declared.values())
    for entry in entries:
        if both := [port for port in entry.inputs if port.name in fed and port.name in declared]:
            raise QoptError(f"input {both[0]} is state, so it takes no data; remove its array, or its --state")
        if given := [port for port in entry.inputs if port.name in fed]:
            starved = [port for port in entry.inputs if port not in given and port.name not in declared]
            free = [port for port in entry.outputs if port.name not in taken]
            pairs |= {target.name: source.name for target, source in _pair(starved, free, given, links).items()}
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


def _pair(starved: list[Port], free: list[Port], given: list[Port], links: LinkOf) -> dict[Port, Port]:
    partners = partners_by_name(starved, free)
    pairs = _forced({target: [port for port in partners[target] if _can_feed(port, target)] for target in starved})
    for target in starved:
        if target in pairs:
            continue
        paired = set(pairs.values())
        unpaired = [port for port in free if port not in paired]
        candidates = [port for port in unpaired if _can_feed(port, target)]
        namesakes = [port for port in unpaired if are_named_as_pair(target, port)]
        if namesakes and set(namesakes).isdisjoint(candidates):
            raise _ends_differ(target, namesakes[0])
        # The `mic_out` of a `mic_in` that has data is a result.
        candidates = [port for port in candidates if not any(are_named_as_pair(other, port) for other in given)]
        if not candidates:
            raise _nothing_fits(target, unpaired)
        rivals = [port for port in starved if port not in pairs and any(_can_feed(other, port) for other in candidates)]
        is_plain = len(candidates) == len(rivals) == 1
        found = {target: candidates[0]} if is_plain else _by_dataflow(rivals, candidates, links)
        if not found:
            raise QoptError(
                f"there is no data for {' and '.join(f'input {port}' for port in rivals)}, which could be state "
                f"fed by {' or '.join(f'output {port}' for port in candidates)}; "
                "choose with --state IN=OUT, or add the data"
            )
        pairs |= found
    return {target: pairs[target] for target in starved}


def _nothing_fits(target: Port, outputs: list[Port]) -> QoptError:
    for source in outputs:
        if source.shape != target.shape and sorted(source.shape) == sorted(target.shape):
            return _ends_differ(target, source)
    return QoptError(
        f"input {target} has no data, and no output is {_describe(target)} as its state would be; "
        "add an array for it to the data"
    )


def _ends_differ(target: Port, source: Port) -> QoptError:
    return QoptError(
        f"input {target} has no data, and is {_describe(target)}, so output {source}, which is {_describe(source)}, "
        "cannot feed it; if that is its state, convert the model again so that both have one layout, or else add data"
    )


def _by_dataflow(targets: list[Port], sources: list[Port], links: LinkOf) -> dict[Port, Port]:
    """Pairs for all of these inputs, or for none."""
    # If some of the outputs are results, then depending on an input shows nothing, as results do that too.
    kinds = [Link.SHIFTED, Link.GATED, Link.COMPUTED] if len(targets) == len(sources) else [Link.SHIFTED, Link.GATED]
    pairs: dict[Port, Port] = {}
    for least in kinds:
        left = [port for port in sources if port not in pairs.values()]
        waiting = [port for port in targets if port not in pairs]
        pairs |= _forced({t: [s for s in left if _can_feed(s, t) and links(t, s) >= least] for t in waiting})
    # An output that owes nothing to an input may be its next value all the same: a delay, as in overlap-add.
    results = [port for port in sources if port not in pairs.values()]
    may_be_delay = any(links(target, result) == Link.NONE for target in targets for result in results)
    return pairs if len(pairs) == len(targets) and not may_be_delay else {}


def _forced(options: Mapping[Port, list[Port]]) -> dict[Port, Port]:
    """Pairs each input that is left with one option, unless another is left with the same, for as long as any is."""
    pairs: dict[Port, Port] = {}
    while True:
        used, claims = set(pairs.values()), dict[Port, list[Port]]()
        for target, sources in options.items():
            left = [source for source in sources if source not in used]
            if target not in pairs and len(left) == 1:
                claims.setdefault(left[0], []).append(target)
        found = {targets[0]: source for source, targets in claims.items() if len(targets) == 1}
        if not found:
            return pairs
        pairs |= found


def _without_patterns(entries: list[Entry], state: Mapping[str, str]) -> dict[str, str]:
    inputs = [port for entry in entries for port in entry.inputs]
    aliases, names = [port.alias for port in inputs if port.alias], [port.name for port in inputs]
    plain = {name: source for name, source in state.items() if "*" not in name or name in (*aliases, *names)}
    matched: dict[str, str] = {}
    for pattern, replacement in state.items():
        if pattern not in plain:
            found = expand_pattern(pattern, replacement, aliases) or expand_pattern(pattern, replacement, names)
            if not found:
                raise QoptError(f"no input matches the state '{pattern}'; the model has {', '.join(map(str, inputs))}")
            if clashes := [name for name in found if matched.get(name, found[name]) != found[name]]:
                raise QoptError(f"two patterns give input '{clashes[0]}' different outputs; make one of them narrower")
            matched |= found
    return matched | plain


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
