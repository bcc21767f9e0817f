"""Benchmarks by name, with their downloads replaced by files that the tests write."""

import hashlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from torch_geometric import datasets

from graphwright import Graph, InputError
from graphwright.readers import benchmarks
from graphwright.readers.benchmarks import BENCHMARKS

UNPINNED = ["roman_empire", "amazon_ratings", "tolokers", "questions"]
PINNED = [name for name in BENCHMARKS if name not in UNPINNED]


class Tripwire:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Return a function that takes a benchmark, and what stands in for its download into a folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def serve(name, write):
        monkeypatch.delenv("GRAPHWRIGHT_DATA", raising=False)
        monkeypatch.setattr(getattr(datasets, BENCHMARKS[name][0]), "download", lambda self: write(Path(self.raw_dir)))

    return serve


def write_pickles(name, folder, tripped):
    folder.mkdir(parents=True, exist_ok=True)
    for path in benchmarks._checksums(name):
        (folder / Path(path).name).write_bytes(pickle.dumps(Tripwire(tripped)))


def write_ring(path, **changes):
    masks = dict(zip(("train_masks", "val_masks", "test_masks"), np.eye(3, dtype=bool)[:, None], strict=True))
    arrays = {"node_features": np.eye(3), "node_labels": np.array([0, 1, 0]), "edges": [[0, 1], [1, 2], [2, 0]]}
    np.savez(path, **arrays | masks | changes)


@pytest.mark.parametrize("name", PINNED)
def test_an_altered_download_is_refused_unread(name, serve, tmp_path):
    serve(name, lambda folder: write_pickles(name, folder, tmp_path / "tripped"))
    with pytest.raises(InputError, match=r"as downloaded, is not .* its SHA-256"):
        Graph.load(name)
    assert not [*tmp_path.iterdir()]  # nothing ran, and nothing was cached


def test_altered_pickles_in_a_users_folder_are_refused_unread(tmp_path, monkeypatch):
    write_pickles("cora", tmp_path / BENCHMARKS["cora"][1], tmp_path / "tripped")
    monkeypatch.setenv("GRAPHWRIGHT_DATA", str(tmp_path))
    with pytest.raises(InputError, match="its SHA-256"):
        Graph.load("cora")
    assert not (tmp_path / "tripped").exists()


def test_a_users_own_release_loads_if_it_holds_no_pickle(tmp_path, monkeypatch):
    (tmp_path / "minesweeper/raw").mkdir(parents=True)
    write_ring(tmp_path / "minesweeper/raw/minesweeper.npz")
    monkeypatch.setenv("GRAPHWRIGHT_DATA", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert Graph.load("minesweeper").n_nodes == 3


def test_a_download_with_the_right_checksum_loads(serve, tmp_path, monkeypatch):
    write_ring(tmp_path / "minesweeper.npz")
    digest = hashlib.sha256((tmp_path / "minesweeper.npz").read_bytes()).hexdigest()
    monkeypatch.setattr(benchmarks, "_checksums", lambda name: {"minesweeper/raw/minesweeper.npz": digest})
    serve("minesweeper", lambda folder: shutil.copy(tmp_path / "minesweeper.npz", folder))
    assert Graph.load("minesweeper").n_nodes == 3


@pytest.mark.parametrize("name", PINNED)
def test_every_published_file_has_its_checksum(name, real_data):
    files = (real_data / "pyg" / BENCHMARKS[name][1]).iterdir()
    found = {f"{BENCHMARKS[name][1]}/{path.name}": hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert benchmarks._checksums(name) == found


@pytest.mark.parametrize("name", UNPINNED)
def test_a_benchmark_without_a_checksum_loads_but_is_never_unpickled(name, serve, tmp_path):
    tripwire = Tripwire(tmp_path / "tripped")
    for write in (
        lambda folder: (folder / f"{name}.npz").write_bytes(pickle.dumps(tripwire)),
        lambda folder: write_ring(folder / f"{name}.npz", node_features=np.array([tripwire])),
    ):
        serve(name, write)
        with pytest.raises(InputError, match="pickle"):
            Graph.load(name)
    assert not tripwire.path.exists()
    serve(name, lambda folder: write_ring(folder / f"{name}.npz"))
    assert Graph.load(name).n_nodes == 3


def test_a_benchmark_loads_with_no_home_folder(serve, tmp_path, monkeypatch):
    serve("tolokers", lambda folder: write_ring(folder / "tolokers.npz"))
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr("os.path.expanduser", lambda path: path)  # as it does with no HOME and an unlisted user
    monkeypatch.chdir(tmp_path)
    assert Graph.load("tolokers").n_nodes == 3 and not [*tmp_path.iterdir()]
    monkeypatch.setenv("GRAPHWRIGHT_DATA", "~/data")
    with pytest.raises(InputError, match="holds no files"):
        Graph.load("tolokers")
