import os
import queue
import threading
import tracemalloc

import numpy as np
import pytest
from small_models import FRAME, PLAIN, function, model, paired, random, with_variable

from qopt.api import quantize
from qopt.dialects.errors import QoptError
from qopt.runtime.data import DataReader
from qopt.runtime.runner import entries_of

MODEL = model(with_variable())
DATA = random(3, 300, 1, 4).astype(np.float16).astype(np.float32)
X = r"input 'serving_default_x:0' \('x'\)"


def quantized(data, source=MODEL, **options):
    return quantize(source, data, activations="int8", effort="low", **options)


def pieces(data, source=MODEL):
    return list(DataReader(entries_of(source)).pieces(data))


def saved(path, save, *arrays, **named):
    with path.open("wb") as file:
        save(file, *arrays, **named)
    return path


def as_folder(path, sequences):
    for number, sequence in enumerate(sequences):
        np.savez(path / f"{number}.npz", x=sequence) if number % 2 else np.save(path / f"{number}.npy", sequence)
    (path / "README.txt").write_text("not data")
    (path / "._0.npy").write_text("left by another system")
    return path


def reusing_one_buffer(sequence):
    buffer = np.empty_like(sequence[0])
    for step in sequence:
        buffer[:] = step
        yield buffer


class Indexed:
    """As PyTorch's data sets are: it has no `__iter__`."""

    def __getitem__(self, index):
        return DATA[index]


FORMS = {
    "signature name": lambda path: saved(path / "d.npz", np.savez, x=DATA),
    "tensor name": lambda path: saved(path / "d.npz", np.savez_compressed, **{"serving_default_x:0": DATA}),
    "no name": lambda path: saved(path / "d.npz", np.savez, DATA),
    "npy": lambda path: str(saved(path / "données 状態.NPY", np.save, DATA)),
    "wrong suffix": lambda path: saved(path / "d.npz", np.save, DATA),
    "float16": lambda path: saved(path / "d.npy", np.save, DATA.astype(np.float16)),
    "long double": lambda path: saved(path / "d.npy", np.save, DATA.astype(np.longdouble)),
    "big-endian": lambda path: saved(path / "d.npz", np.savez, x=DATA.astype(">f8")),
    "column-major": lambda path: saved(path / "d.npz", np.savez_compressed, x=np.asfortranarray(DATA)),
    "folder": lambda path: as_folder(path, DATA),
    "loaded npz": lambda path: np.load(saved(path / "d.npz", np.savez, x=DATA)),
    "no batch axis": lambda path: saved(path / "d.npy", np.save, DATA[:, :, 0]),
    "folder with no batch axis": lambda path: as_folder(path, DATA[:, :, 0]),
    "steps with no batch axis": lambda _: map(iter, DATA[:, :, 0]),
    "function": lambda _: lambda: iter(DATA),
    "strided": lambda _: {"x": np.repeat(DATA, 2, -1)[..., ::2]},
    "nested lists": lambda _: DATA.tolist(),
    "sequences": lambda _: ({"x": sequence} for sequence in DATA),
    "named iterable": lambda _: {"x": iter(DATA)},
    "indexed": lambda _: Indexed(),
    "steps": lambda _: map(reusing_one_buffer, DATA),
    "steps in lists": lambda _: [([step] for step in sequence) for sequence in DATA],
}


@pytest.fixture(scope="module")
def expected():
    return quantized(DATA)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form, expected, tmp_path):
    assert quantized(FORMS[form](tmp_path)) == expected


def test_sequences_of_any_lengths(tmp_path):
    summary = quantized(as_folder(tmp_path, [DATA[0, :1], DATA[1, :0], DATA[2], DATA[0, :7]])).summary
    assert (summary.sequences, summary.steps) == (3, 308)


def test_single_steps_are_batched():
    found = pieces({"x": step} for step in DATA[0])
    assert [(piece.sequence, piece.start, piece.steps) for piece in found] == [(0, 0, 256), (0, 256, 44)]


def test_steps_may_change_shape():
    rows = "tensor<?x4xf32>"
    body = f'%y = "tfl.tanh"(%x:) : ({rows}) -> {rows}\nreturn %y : {rows}'
    source, steps = (
        model(function({"x": rows}, {"y": rows}, body)),
        [random(size, 4) for size in (2, 2, 5, 1, 1, 1, 1, 1)],
    )
    assert [(piece.start, piece.steps) for piece in pieces(steps, source)] == [(0, 2), (2, 1), (3, 5)]
    assert quantized(iter(steps), source, target="litert").summary.steps == 8


def test_a_generator_runs_in_the_caller_with_its_threads(expected):
    waiting, seen_in = queue.Queue(1), set()
    threading.Thread(target=lambda: [waiting.put(sequence) for sequence in DATA], daemon=True).start()

    def sequences():
        for _ in DATA:
            seen_in.add(os.getpid())
            yield waiting.get(timeout=20)

    assert quantized(sequences()) == expected and seen_in == {os.getpid()}


def test_a_generator_keeps_its_own_exception():
    with pytest.raises(ZeroDivisionError):
        quantized(DATA[0] * (1 / number) for number in (1, 0))


@pytest.mark.parametrize(("value", "shown"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e300, r"1e\+300")])
@pytest.mark.parametrize("form", ["file", "folder", "steps"])
def test_a_bad_value_is_placed(value, shown, form, tmp_path):
    data = DATA.astype(np.float64)
    data[2, 270, 0, 1] = value
    given = {
        "file": lambda: saved(tmp_path / "d.npz", np.savez, x=data),
        "folder": lambda: as_folder(tmp_path, data),
        "steps": lambda: map(iter, data),
    }
    with pytest.raises(QoptError, match=f"{X}, sequence 2, step 270: {shown} is not a finite"):
        quantized(given[form]())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA[:, :, 0, :3], rf"{X} has shape \[3, 300, 3\]; reshape it to \[sequences, steps, 1, 4\]"),
        ([DATA[0, 0], DATA[0, 0, 0, :3]], rf"{X} has shape \[3\]"),
        ({"xx": DATA}, "data is for 'xx'.*did you mean 'x'"),
        ({0: DATA}, "data is for '0'"),
        ({"x": DATA, "serving_default_x:0": DATA}, "under both of its names"),
        (DATA.astype(complex), f"{X}, sequence 0, step 0: the values are complex128"),
        (DATA.astype(str), "give real numbers"),
        ({"x": [DATA[0], DATA[1, :5]]}, "give sequences of different lengths one by one"),
        *[(nothing, f"no steps for {X}") for nothing in ({}, [], [{}], [[]], DATA[:0], DATA[:, :0])],
        *[(other, "not a path, an array") for other in (pieces, b"bytes", [None])],
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_bad_data(data, message):
    with pytest.raises(QoptError, match=message):
        quantized(data)


def test_bad_files(tmp_path):
    whole = saved(tmp_path / "d.npy", np.save, DATA).read_bytes()
    (tmp_path / "short.npy").write_bytes(whole[:-20])
    (tmp_path / "text.npy").write_text("1, 2, 3")
    (tmp_path / "blank.npz").touch()
    (tmp_path / "empty").mkdir()
    np.save(tmp_path / "objects.npy", np.array([DATA[0], DATA[1, :5]], object))
    for name, message in {
        "short.npy": f"{X}, sequence 2, step 256: .*it ends early",
        "text.npy": "not a whole .npy or .npz file",
        "blank.npz": "not a whole .npy or .npz file",
        "objects.npy": "it holds Python objects",
        "missing.npz": "cannot read the data: No such file",
        "empty": "the data has no steps",
    }.items():
        with pytest.raises(QoptError, match=f"{name}: {message}"):
            quantized(tmp_path / name)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_file_is_read_or_refused(save, tmp_path):
    path, generator = tmp_path / "data", np.random.default_rng(0)
    whole, reader, refused = saved(path, save, DATA[:1, :4]).read_bytes(), DataReader(entries_of(MODEL)), 0
    for position in range(len(whole)):
        for damaged in (whole[:position], whole[:position] + generator.bytes(1) + whole[position + 1 :]):
            path.write_bytes(damaged)
            try:
                list(reader.pieces(path))
            except QoptError:
                refused += 1
    assert refused >= len(whole)


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_reading_takes_little_memory(save, order, tmp_path):
    path = saved(tmp_path / "data", save, np.zeros((2, 250_000, 1, 4), order=order))
    reader = DataReader(entries_of(MODEL))
    tracemalloc.start()
    steps = sum(piece.steps for piece in reader.pieces(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert steps == 500_000 and peak < 4 << 20


def sums(**widths):
    """Each input, doubled, is the output of its name and `_out`."""
    types = {name: f"tensor<1x{width}xf32>" for name, width in widths.items()}
    body = "".join(f'%{n}2 = "tfl.add"(%{n}:, %{n}:) {PLAIN} : ({t}, {t}) -> {t}\n' for n, t in types.items())
    body += f"return {', '.join(f'%{name}2' for name in types)} : {', '.join(types.values())}"
    return model(function(types, {f"{name}_out": type_ for name, type_ in types.items()}, body))


def test_an_input_with_no_data_is_paired_and_the_summary_says_so():
    inferred, declared = quantized({"x": DATA}, model(paired())), quantized(DATA, model(paired()), state={"h": "next"})
    assert inferred.model == declared.model
    assert inferred.summary.state_pairs == {"serving_default_h:0": "serving_default_next:0"}
    assert "was paired" in str(inferred.summary) and "was paired" not in str(declared.summary)


def test_three_pairs_of_which_two_have_one_shape():
    source = sums(x=4, a=2, b=2, c=3)
    pairs = quantized(DATA, source, state={"a": "b_out"}).summary.state_pairs
    assert pairs == {f"serving_default_{a}:0": f"serving_default_{b}_out:0" for a, b in ("ab", "ba", "cc")}


def test_a_step_may_list_its_arrays_in_order():
    [piece] = pieces(([step, step[:, :2]] for step in DATA[0, :9]), sums(x=4, z=2))
    assert [array.shape for array in piece.stream.values()] == [(9, 1, 4), (9, 1, 2)]


@pytest.mark.parametrize(
    ("data", "state", "message"),
    [
        (DATA[..., :3], {}, r"\[3, 300, 1, 3\], fits no input"),
        (DATA, {"hh": "next"}, "no input 'hh'.*did you mean 'h'"),
        (DATA, {"h": "nest"}, "no output 'nest'"),
        (DATA, {"h": "y"}, r"is float32\[1, 2\], so it cannot feed"),
        ({"x": DATA, "h": DATA}, {"h": "next"}, "is state, so it takes no data"),
        ({"x": DATA, "h": DATA[:, :5]}, {}, "numbers of sequences or steps differ"),
        ([{"x": DATA[0], "h": DATA[0]}, {"x": DATA[1]}], {}, r"\('h'\), sequence 1, step 0: there is no data"),
        ([{"x": DATA[0]}, {"x": DATA[1], "h": DATA[0]}], {}, "sequence 1, step 0: there is data, but none before"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_bad_pairing(data, state, message):
    with pytest.raises(QoptError, match=message):
        quantized(data, model(paired()), state=state)


def test_inputs_that_nothing_feeds():
    body = f'%y = "tfl.add"(%x:, %z:) {PLAIN} : ({FRAME}, tensor<1xf32>) -> {FRAME}\nreturn %y : {FRAME}'
    with pytest.raises(QoptError, match=r"\('z'\) has no data, and no output is float32\[1\]"):
        quantized({"x": DATA}, model(function({"x": FRAME, "z": "tensor<1xf32>"}, {"y": FRAME}, body)))
    with pytest.raises(QoptError, match="of signature 'other' has no data"):
        quantized({"serving_default_x:0": DATA}, model(with_variable() + with_variable(key="other")))
