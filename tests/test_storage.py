import pytest

from misrank import MisrankError
from misrank.core.formats import Format
from misrank.storage import hdf5
from misrank.storage.atomic import atomic


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a[1].txt"
    path.write_text("old")
    (tmp_path / ".partial-1~a[1].txt").write_text("left by a killed job")
    with pytest.raises(RuntimeError), atomic(path) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a[1].txt", "old")]


def write_hdf5(path, format_):
    with hdf5.create(path, format_) as file:
        hdf5.put(file, "x", range(1000), "index")


def read_hdf5(path, format_):
    with hdf5.read(path, format_):
        pass


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (write_hdf5, read_hdf5),
        (lambda path, f: f.write_json(path, {"x": 1}), lambda path, f: f.read_json(path)),
    ],
)
def test_newer_foreign_and_truncated_files_are_named(tmp_path, write, read):
    path = tmp_path / "cache"
    write(path, Format("scores", 2))
    read(path, Format("scores", 2))
    with pytest.raises(MisrankError, match="cache has format version 2, which needs a newer"):
        read(path, Format("scores", 1))
    with pytest.raises(MisrankError, match="cache is not a misrank pairs file"):
        read(path, Format("pairs", 2))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(MisrankError, match=r"cache is cut short or damaged\. Delete it"):
        read(path, Format("scores", 2))
