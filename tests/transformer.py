"""A tiny decoder-only transformer in LiteRT's convention, and a plain way to run any form of it."""

from functools import cache

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from graphs import Variable, function, model, named, normal, op, weights
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp, ReturnOp

from qopt.dialects.tfl.composite import CompositeOp
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.support.builder import Trace

VOCABULARY, WIDTH, HEADS, HIDDEN, LAYERS, CONTEXT, PREFILL = 96, 64, 2, 128, 2, 48, 16
HEAD = WIDTH // HEADS
CACHE = 1, HEADS, CONTEXT, HEAD
CACHES = [f"kv_cache_{kind}_{layer}" for layer in range(LAYERS) for kind in "kv"]
# As in trained models, a few channels are far larger than the rest.
LOUD = np.where(np.arange(WIDTH) % 16 == 3, 12, 1).astype(np.float32)
EMBEDDING = normal(VOCABULARY, WIDTH) * np.float32(0.3)


def tokens(sequences=32, seed=0):
    return np.random.default_rng(seed).integers(0, VOCABULARY, (sequences, CONTEXT), np.int32)


def _norm(x, gains):
    return x * ((x * x).reduce("mean", 2) + 1e-5).apply("rsqrt") * gains


def _attend(queries, keys, values, mask):
    scores = op("batch_matmul", queries, keys, shape=(*queries.dims[:3], CONTEXT), adj_y=True)
    return op("batch_matmul", op("softmax", scores * HEAD**-0.5 + mask, beta=1.0), values, shape=queries.dims)


def _attend_as_composite(*operands):
    name = f"attention_{operands[0].dims[2]}"
    options = {"name": StringAttr("odml.attention"), "decomposition": SymbolRefAttr(name)}
    made = CompositeOp.create(
        operands=[x.value for x in operands], result_types=[operands[0].value.type], properties=options
    )
    return operands[0].trace.insert(made)


def _decomposition(composite):
    made = FuncOp(composite.decomposition.string_value(), (composite.operand_types, ()), visibility="private")
    made.body.block.add_op(end := ReturnOp())
    end.operands = [_attend(*map(Trace(end), made.args)).value]
    made.update_function_type()
    return made


def _signature(key, length, as_variables, takes_mask, as_composite, loudest_key):
    key_gains = np.where(LOUD > 1, loudest_key, 1).astype(np.float32)

    def compute(ids, positions, *rest):
        trace, given = ids.trace, list(rest)
        causal = np.where(np.tri(CONTEXT), 0, -1e4).astype(np.float32)
        mask = given.pop(0) if takes_mask else trace.constant(causal).take(positions, 0)
        start = trace.concatenate([trace.constant([0, 0], np.int32), positions[:1], trace.constant([0], np.int32)], 0)
        x = op("embedding_lookup", ids.reshape([length]), EMBEDDING, shape=(length, WIDTH), dtype=np.float32)
        x, outputs = named(x, "embedding").reshape([1, length, WIDTH]), {}

        def heads(normed, seed, gains=1):
            matrix = weights(WIDTH, WIDTH, seed=seed) / LOUD * np.reshape(gains, (-1, 1))
            return normed.dense(matrix).reshape([1, length, HEADS, HEAD]).swapaxes(1, 2)

        def remember(name, new):
            variable = Variable(name, np.zeros(CACHE, np.float32))
            old = variable.read(trace) if as_variables else given[CACHES.index(name)]
            updated = op("dynamic_update_slice", old, new, start)
            return variable.assign(updated) if as_variables else outputs.setdefault(name, updated)

        for layer in range(LAYERS):
            normed, seed = _norm(x, LOUD), 10 * layer
            keys = remember(f"kv_cache_k_{layer}", heads(normed, seed + 1, key_gains))
            values = remember(f"kv_cache_v_{layer}", heads(normed, seed + 2))
            if key != "decode" and layer == LAYERS - 1:
                return outputs
            attend = _attend_as_composite if as_composite else _attend
            mixed = attend(heads(normed, seed + 3, 1 / key_gains), keys, values, mask).swapaxes(1, 2).reshape(x.dims)
            x = named(x + mixed.dense(weights(WIDTH, WIDTH, seed=seed + 4)), f"attention_{layer}")
            hidden = _norm(x, LOUD).dense(weights(HIDDEN, WIDTH, seed=seed + 5) / LOUD).apply("tanh")
            # The last layer counts for little, so a budget should take its bits first.
            back = weights(WIDTH, HIDDEN, seed=seed + 6) * np.float32(0.02 if layer == LAYERS - 1 else 1)
            x = named(x + hidden.dense(back), f"feed_forward_{layer}")
        return outputs | {"logits": _norm(x, np.float32(1)).dense(EMBEDDING)}

    inputs = {"tokens": np.zeros((1, 1, 1, length), np.int32), "input_pos": np.zeros((1, 1, length), np.int32)}
    inputs |= {"mask": (1, 1, length, CONTEXT)} if takes_mask else {}
    return function(compute, inputs | ({} if as_variables else dict.fromkeys(CACHES, CACHE)), key)


@cache
def transformer(as_variables=False, takes_mask=True, as_composite=False, loudest_key=12):
    options = as_variables, takes_mask, as_composite, loudest_key
    functions = [_signature(f"prefill_{PREFILL}", PREFILL, *options), _signature("decode", 1, *options)]
    composites = {found.decomposition: found for f in functions for found in f.walk() if type(found) is CompositeOp}
    if composites:
        module = ModuleOp([*functions, *map(_decomposition, composites.values())])
        return bytes(export_model(read_model(bytes(export_model(module)))))
    variables = [Variable(name, np.zeros(CACHE, np.float32)) for name in CACHES] if as_variables else []
    return model(*functions, variables=variables)


def log_probabilities(content, sequences, kernels=OpResolverType.AUTO):
    """Prefills, then decodes the rest. The cache's bytes are copied, from one signature to the other too."""
    rows = []
    for sequence in sequences:
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        prefill, decode = (interpreter.get_signature_runner(key) for key in (f"prefill_{PREFILL}", "decode"))
        ports = prefill.get_input_details()
        results = {
            name: np.full(CACHE, port["quantization"][1], port["dtype"])
            for name, port in ports.items()
            if name in CACHES
        }
        for run, at in [(prefill, np.arange(PREFILL)), *((decode, np.array([at])) for at in range(PREFILL, CONTEXT))]:
            mask = np.where(np.arange(CONTEXT) <= at[:, None], 0, -1e4).astype(np.float32)[None, None]
            given = results | {"tokens": sequence[None, at], "input_pos": at.astype(np.int32), "mask": mask}
            results = run(**{name: given[name] for name in ports})
            rows += [results["logits"].ravel()] if run is decode else []
    logits = np.array(rows, np.float64)
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


def divergence(original, quantized, sequences=None, kernels=OpResolverType.AUTO):
    sequences = tokens(4, seed=1) if sequences is None else sequences
    wanted, got = log_probabilities(original, sequences), log_probabilities(quantized, sequences, kernels)
    return (np.exp(wanted) * (wanted - got)).sum(1).mean()
