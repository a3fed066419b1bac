import errno
import os
import stat

import pytest

from qopt.dialects.errors import QoptError
from qopt.formats import files

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, failure):
    def chunks():
        yield b"x" * 1_000_000
        raise failure

    path = tmp_path / "out.mlir"
    path.write_text("old")
    with pytest.raises(type(failure)):
        files.write(path, chunks())
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.mlir": "old"}


def test_an_error_names_the_output_not_its_draft(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        files.write(tmp_path / "missing" / "out.mlir", [b""])
    assert caught.value.filename == str(tmp_path / "missing" / "out.mlir")


@posix
def test_links_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    files.write(link, [b"new"])
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (True, "new", 0o640)


@posix
def test_a_mapped_input_can_be_its_own_output(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"abcdef")
    data = files.read(path)
    files.write(path, [data[3:], data[:3]])
    assert path.read_bytes() == b"defabc"


@posix
def test_a_named_pipe_is_written_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write(path, [b"through"])
        assert reader.read() == b"through"


@pytest.mark.parametrize("content", [b"", b"\x1c\0\0\0TF"])
def test_a_model_without_its_identifier_is_not_read_as_text(tmp_path, content):
    path = tmp_path / "cut.tflite"
    path.write_bytes(content)
    with pytest.raises(QoptError, match=r"cut\.tflite: not a model"):
        files.load(path)
