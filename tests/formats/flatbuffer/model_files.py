"""Builds and inspects models with the schema's own generated code, which shares nothing with qopt's."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from qopt.formats import files
from qopt.formats.flatbuffer import write_model
from qopt.formats.text.printer import print_text

OPS, TYPES = schema.BuiltinOperator, schema.TensorType


def table(kind, **fields):
    return getattr(schema, kind + "T")(**fields)


def tensor(name, shape=(2,), type="FLOAT32", data=None, **fields):
    made = table("Tensor", name=name, shape=list(shape), type=getattr(TYPES, type), hasRank=True, **fields)
    made.data = data
    return made


def quantization(scale, zero_point, **fields):
    return table("QuantizationParameters", scale=scale, zeroPoint=zero_point, **fields)


def operator(builtin, inputs, outputs, options=None, **fields):
    made = table("Operator", inputs=inputs, outputs=outputs, **fields)
    made.code = table("OperatorCode", builtinCode=getattr(OPS, builtin))
    made.code.deprecatedBuiltinCode = min(made.code.builtinCode, 127)
    name = type(options).__name__.removesuffix("T")
    if hasattr(schema.BuiltinOptions, name):
        made.builtinOptionsType, made.builtinOptions = getattr(schema.BuiltinOptions, name), options
    elif options:
        made.builtinOptions2Type, made.builtinOptions2 = getattr(schema.BuiltinOptions2, name), options
    return made


def subgraph(tensors, inputs, outputs, operators=(), name=None):
    return table("SubGraph", tensors=tensors, inputs=inputs, outputs=outputs, operators=list(operators), name=name)


def signature(key, index, inputs, outputs):
    sides = [[table("TensorMap", name=name, tensorIndex=i) for name, i in side.items()] for side in (inputs, outputs)]
    return table("SignatureDef", signatureKey=key, subgraphIndex=index, inputs=sides[0], outputs=sides[1])


def model(*subgraphs, metadata=None, **fields):
    made = table("Model", version=3, subgraphs=subgraphs, operatorCodes=[], buffers=[table("Buffer")], **fields)

    def add_buffer(data):
        made.buffers.append(table("Buffer", data=np.frombuffer(bytes(data), np.uint8)))
        return len(made.buffers) - 1

    for graph in subgraphs:
        for each in graph.tensors:
            each.buffer = each.buffer if each.data is None else add_buffer(each.data)
        for op in graph.operators:
            op.opcodeIndex = len(made.operatorCodes)
            made.operatorCodes.append(op.code)
    made.metadata = [table("Metadata", name=name, buffer=add_buffer(data)) for name, data in (metadata or {}).items()]
    return made


def one_op(builtin, inputs, outputs, options=None, **fields):
    """A model of one operator, whose tensors with no data are fed in."""
    ins, outs = list(range(len(inputs))), list(range(len(inputs), len(inputs) + len(outputs)))
    fed = [index for index in ins if inputs[index].data is None and not inputs[index].isVariable]
    return model(subgraph([*inputs, *outputs], fed, outs, [operator(builtin, ins, outs, options, **fields)]))


def pack(made, identifier=b"TFL3"):
    builder = flatbuffers.Builder()
    builder.Finish(made.Pack(builder), identifier)
    return bytes(builder.Output())


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data)


def load(source):
    return files.to_module(source if isinstance(source, str | bytes) else pack(source), "model")


def text_of(source):
    return "".join(print_text(load(source), generic=False, debuginfo=True))


def export(source, circle=False):
    return b"".join(write_model(load(source), circle))


def round_trip(source):
    """The model after a trip through text."""
    return unpack(export(text_of(source)))


def plain(value):
    """A table as nested built-in values, for comparing."""
    if isinstance(value, np.ndarray | list | tuple):
        return [plain(item) for item in value] or None
    if hasattr(value, "Pack"):
        return {name: plain(item) for name, item in vars(value).items()}
    return value.decode() if isinstance(value, bytes) else value


def named(made, name, index=0):
    return next(each for each in made.subgraphs[index].tensors if each.name == name.encode())


def data_of(made, holder):
    data = made.buffers[holder.buffer].data
    return None if data is None else bytes(data)


def metadata_of(made):
    return {entry.name.decode(): data_of(made, entry) for entry in made.metadata or ()}


def builtins_of(made, index=0):
    names = {code: name for name, code in vars(OPS).items() if name.isupper()}
    return [names[made.operatorCodes[op.opcodeIndex].builtinCode] for op in made.subgraphs[index].operators]


def start(data):
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def step(interpreter, *inputs):
    for port, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], np.asarray(value, port["dtype"]))
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]).tolist() for port in interpreter.get_output_details()]


def stateful_model():
    """A variable with an initialiser, a WHILE, an IF, quantized weights, signatures and metadata."""
    handle = table("VarHandleOptions", container="", sharedName="total")
    add, flag, count = table("AddOptions"), {"shape": (), "type": "BOOL"}, {"shape": (), "type": "INT32"}
    weights = tensor("w", type="INT8", data=np.int8([2, -4]), quantization=quantization([0.5, 0.25], [0, 0]))
    main = subgraph(
        [
            tensor("x"), tensor("go", **flag), tensor("handle", (), "RESOURCE"), tensor("old"),
            tensor("zero", data=np.int32([0]), **count), tensor("steps", **count), tensor("looped"), weights,
            tensor("real_w"), tensor("chosen"), tensor("y"),
        ],
        [0, 1],
        [10],
        [
            operator("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=1)),
            operator("VAR_HANDLE", [], [2], handle),
            operator("READ_VARIABLE", [2], [3]),
            operator("WHILE", [4, 3], [5, 6], table("WhileOptions", condSubgraphIndex=2, bodySubgraphIndex=3)),
            operator("DEQUANTIZE", [7], [8]),
            operator("IF", [1, 0, 8], [9], table("IfOptions", thenSubgraphIndex=4, elseSubgraphIndex=5)),
            operator("ADD", [6, 9], [10], add),
            operator("ASSIGN_VARIABLE", [2, 10], []),
        ],
        "main",
    )  # fmt: skip
    start_ops = [operator("VAR_HANDLE", [], [0], handle), operator("ASSIGN_VARIABLE", [0, 1], [])]
    init = subgraph([tensor("h", (), "RESOURCE"), tensor("first", data=np.float32([1, 2]))], [], [], start_ops, "init")
    loop = [tensor("i", **count), tensor("v"), tensor("two", data=np.int32([2]), **count)]
    cond = subgraph([*loop, tensor("more", **flag)], [0, 1], [3], [operator("LESS", [0, 2], [3])], "cond")
    body_ops = [operator("ADD", [0, 2], [3], add), operator("ADD", [1, 1], [4], add)]
    body = subgraph([*loop, tensor("next", **count), tensor("twice")], [0, 1], [3, 4], body_ops, "body")
    arms = [
        subgraph([tensor("a"), tensor("b"), tensor("c")], [0, 1], [2], [operator(name, [0, 1], [2])], name.lower())
        for name in ("MAXIMUM", "MINIMUM")
    ]
    serving = signature("serve", 0, {"flag": 1, "signal": 0}, {"sum": 10})
    return model(main, init, cond, body, *arms, signatureDefs=[serving], metadata={"note": b'\0\xff"hi\\'})
