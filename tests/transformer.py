"""A tiny decoder-only transformer in LiteRT's convention, and a plain way to run any form of it."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from graphs import Variable, function, model, named, normal, op, weights
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp, ReturnOp

from qopt.dialects.tfl.composite import CompositeOp
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.support.builder import Trace

VOCABULARY, WIDTH, HEADS, HIDDEN, LAYERS, CONTEXT, PREFILL = 96, 64, 2, 128, 2, 48, 16
CACHES = [f"kv_cache_{kind}_{layer}" for layer in range(LAYERS) for kind in "kv"]
# As in trained models, a few channels are far larger than the rest.
LOUD = np.where(np.arange(WIDTH) % 16 == 3, 12, 1).astype(np.float32)
EMBEDDING = normal(VOCABULARY, WIDTH) * np.float32(0.3)


def tokens(sequences=32, seed=0):
    return np.random.default_rng(seed).integers(0, VOCABULARY, (sequences, CONTEXT), np.int32)


class Design(NamedTuple):
    """The ways in which exported models differ."""

    as_variables: bool = False
    mask: str | None = "float"
    as_composite: bool = False
    loudest_key: float = 12
    width: int = WIDTH
    batch: int = 1
    prefills: tuple[int, ...] = (PREFILL,)
    prefill_gives_logits: bool = False
    update: str = "in place"
    """Or `composite`, which is the same within one, or `shift`, which puts new values last and drops the first."""
    is_tied: bool = True
    gathers: bool = False
    has_biases: bool = False
    has_halves: bool = False
    shares_layers: bool = False
    has_spare_signature: bool = False

    @property
    def cache(self):
        return self.batch, HEADS, CONTEXT, self.width // HEADS


def _norm(x, gains):
    return x * ((x * x).reduce("mean", 2) + 1e-5).apply("rsqrt") * gains


def _attend(queries, keys, values, mask):
    scores = op("batch_matmul", queries, keys, shape=(*queries.dims[:3], CONTEXT), adj_y=True)
    shares = op("softmax", scores * queries.dims[3] ** -0.5 + mask, beta=1.0)
    return op("batch_matmul", shares, values, shape=queries.dims)


def _update(old, new, start):
    return op("dynamic_update_slice", old, new, start)


_COMPOSITES = {"odml.attention": _attend, "odml.update": _update}


def _composite(name, *operands):
    options = {"name": StringAttr(name), "decomposition": SymbolRefAttr(f"{name}_{operands[0].trace.length}")}
    made = CompositeOp.create(
        operands=[x.value for x in operands], result_types=[operands[0].value.type], properties=options
    )
    return operands[0].trace.insert(made)


def _decomposition(composite):
    made = FuncOp(composite.decomposition.string_value(), (composite.operand_types, ()), visibility="private")
    made.body.block.add_op(end := ReturnOp())
    end.operands = [_COMPOSITES[composite.properties["name"].data](*map(Trace(end), made.args)).value]
    made.update_function_type()
    return made


def _mask(design, positions, given):
    trace = positions.trace
    if design.update == "shift":
        own = positions.astype(np.float32)
        held = own[-1:] + np.arange(1 - CONTEXT, 1)
        return ((0 - held).clip(0, 1) + (held - own.reshape([trace.length, 1])).clip(0, 1)) * -1e4
    if design.mask is None:
        return trace.constant(np.where(np.tri(CONTEXT), 0, -1e4), np.float32).take(positions, 0)
    return (given.pop(0).astype(np.float32) - 1) * 1e4 if design.mask == "bool" else given.pop(0)


def _signature(key, length, design):
    width, batch = design.width, design.batch
    loud, embedding = LOUD[:width], np.ascontiguousarray(EMBEDDING[:, :width])
    key_gains = np.where(loud > 1, design.loudest_key, 1).astype(np.float32)

    def dense(x, matrix, activation="NONE"):
        bias = normal(len(matrix)) * np.float32(0.1) if design.has_biases else None
        shape, matrix = (*x.dims[:-1], len(matrix)), matrix.astype(np.float32)
        if design.has_halves:
            matrix = op("dequantize", x.trace.constant(matrix, np.float16), dtype=np.float32)
        options = {"keep_num_dims": True, "fused_activation_function": activation}
        return op("fully_connected", x, matrix, bias, shape=shape, **options)

    def compute(ids, positions, *rest):
        trace, given = ids.trace, list(rest)
        trace.length = length
        mask = _mask(design, positions, given)
        start = trace.concatenate([trace.constant([0, 0], np.int32), positions[:1], trace.constant([0], np.int32)], 0)
        if design.gathers:
            x = trace.constant(embedding).take(ids, 0)
        else:
            rows = batch * length
            x = op("embedding_lookup", ids.reshape([rows]), embedding, shape=(rows, width), dtype=np.float32)
        x, outputs = named(x, "embedding").reshape([batch, length, width]), {}

        def heads(normed, seed, gains=1):
            matrix = weights(width, width, seed=seed) / loud * np.reshape(gains, (-1, 1))
            return dense(normed, matrix).reshape([batch, length, HEADS, width // HEADS]).swapaxes(1, 2)

        def remember(name, new):
            variable = Variable(name, np.zeros(design.cache, np.float32))
            old = variable.read(trace) if design.as_variables else given[CACHES.index(name)]
            if design.update == "shift":
                updated = trace.concatenate([old, new], 2).part(2, length, length + CONTEXT)
            elif design.update == "composite":
                updated = _composite("odml.update", old, new, start)
            else:
                updated = _update(old, new, start)
            return variable.assign(updated) if design.as_variables else outputs.setdefault(name, updated)

        for layer in range(LAYERS):
            normed, seed = _norm(x, loud), 0 if design.shares_layers else 10 * layer
            keys = remember(f"kv_cache_k_{layer}", heads(normed, seed + 1, key_gains))
            values = remember(f"kv_cache_v_{layer}", heads(normed, seed + 2))
            if key != "decode" and layer == LAYERS - 1 and not design.prefill_gives_logits:
                return outputs
            attend = partial(_composite, "odml.attention") if design.as_composite else _attend
            mixed = attend(heads(normed, seed + 3, 1 / key_gains), keys, values, mask).swapaxes(1, 2).reshape(x.dims)
            x = named(x + dense(mixed, weights(width, width, seed=seed + 4)), f"attention_{layer}")
            wide = weights(HIDDEN, width, seed=seed + 5) / loud
            hidden = dense(_norm(x, loud), wide, "RELU" if design.has_biases else "NONE").apply("tanh")
            # The last layer counts for little, so a budget should take its bits first.
            back = weights(width, HIDDEN, seed=seed + 6) * np.float32(0.02 if layer == LAYERS - 1 else 1)
            x = named(x + dense(hidden, back), f"feed_forward_{layer}")
        head = embedding if design.is_tied else embedding[::-1]
        return outputs | {"logits": dense(_norm(x, np.float32(1)), head)}

    inputs = {"tokens": np.zeros((1, 1, batch, length), np.int32), "input_pos": np.zeros((1, 1, length), np.int32)}
    if design.mask:
        inputs["mask"] = np.zeros((1, 1, 1, 1, length, CONTEXT), bool if design.mask == "bool" else np.float32)
    return function(compute, inputs | ({} if design.as_variables else dict.fromkeys(CACHES, design.cache)), key)


@cache
def transformer(**options):
    design = Design(**options)
    functions = [_signature(f"prefill_{length}", length, design) for length in design.prefills]
    functions.append(_signature("decode", 1, design))
    if design.has_spare_signature:
        functions.append(function(lambda x: x.dense(weights(WIDTH, HIDDEN, seed=99)), {"x": (1, HIDDEN)}, "project"))
    composites = {found.decomposition: found for f in functions for found in f.walk() if type(found) is CompositeOp}
    if composites:
        module = ModuleOp([*functions, *map(_decomposition, composites.values())])
        return bytes(export_model(read_model(bytes(export_model(module)))))
    variables = [Variable(name, np.zeros(design.cache, np.float32)) for name in CACHES] if design.as_variables else []
    return model(*functions, variables=variables)


def log_probabilities(content, sequences, kernels=OpResolverType.AUTO):
    """Prefills if it can, then decodes the rest. The cache's bytes are copied, from one signature to the other too."""
    rows = []
    for sequence in sequences:
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        decode = interpreter.get_signature_runner("decode")
        calls = [(decode, np.array([at])) for at in range(CONTEXT)]
        if f"prefill_{PREFILL}" in interpreter.get_signature_list():
            calls[:PREFILL] = [(interpreter.get_signature_runner(f"prefill_{PREFILL}"), np.arange(PREFILL))]
        ports = decode.get_input_details()
        results = {name: np.full(port["shape"], port["quantization"][1], port["dtype"]) for name, port in ports.items()}
        for run, at in calls:
            mask = (np.arange(CONTEXT) <= at[:, None])[None, None]
            if "mask" in ports and ports["mask"]["dtype"] != np.bool_:
                mask = np.where(mask, 0, -1e4).astype(np.float32)
            ids = np.tile(sequence[at], (ports["tokens"]["shape"][0], 1))
            given = results | {"tokens": ids, "input_pos": at.astype(np.int32), "mask": mask}
            results = run(**{name: given[name] for name in ports})
            rows += [results["logits"][0, 0]] if run is decode else []
    logits = np.array(rows, np.float64)
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


def divergence(original, quantized, sequences=None, kernels=OpResolverType.AUTO):
    sequences = tokens(4, seed=1) if sequences is None else sequences
    wanted, got = log_probabilities(original, sequences), log_probabilities(quantized, sequences, kernels)
    return (np.exp(wanted) * (wanted - got)).sum(1).mean()
