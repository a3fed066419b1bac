"""Continues a prompt with a language model in LiteRT's convention, whatever the type of its cache.

python examples/generate.py model.tflite tokenizer.json "The capital of France is"
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tokenizers import Tokenizer

NEW_TOKENS = 32

model, tokenizer_path, prompt = sys.argv[1:]
tokenizer = Tokenizer.from_file(tokenizer_path).compile()
decode = Interpreter(model_path=model).get_signature_runner("decode")
ports = decode.get_input_details()

# An empty cache holds its zero point. After that its bytes are only copied from output to input.
cache = {
    name: np.full(port["shape"], port["quantization"][1], port["dtype"])
    for name, port in ports.items()
    if name.startswith("kv_cache")
}
tokens = tokenizer.encode(prompt).ids
for position in range(len(tokens) + NEW_TOKENS - 1):
    inputs = {"tokens": np.array([[tokens[position]]], np.int32), "input_pos": np.array([position], np.int32)}
    if "mask" in ports:
        shape = ports["mask"]["shape"]
        inputs["mask"] = np.where(np.arange(shape[-1]) <= position, 0, -1e9).astype(np.float32).reshape(shape)
    results = decode(**inputs, **cache)
    cache = {name: results[name] for name in cache}
    if position == len(tokens) - 1:
        tokens.append(int(results["logits"].argmax()))
print(tokenizer.decode(tokens))
