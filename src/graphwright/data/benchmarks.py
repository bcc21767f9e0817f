"""Public benchmarks by name, through PyTorch Geometric's dataset classes.

PyG writes beside its input, so it works in a scratch folder. The result is kept in the user's cache as one
``.npz`` file, put in place by a rename: processes need no lock, and later loads do not import PyG.
"""

import contextlib
import hashlib
import io
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.data.arrays import MASK_KEYS, read_npz
from graphwright.data.graph import Graph
from graphwright.data.objects import from_pyg
from graphwright.errors import InputError

# For each name, PyG's class and the folder that holds its raw files.
BENCHMARKS = {
    **{name: ("WebKB", f"{name}/raw") for name in ("cornell", "texas", "wisconsin")},
    "actor": ("Actor", "actor/raw"),
    **{name.lower(): ("Planetoid", f"{name}/geom-gcn/raw") for name in ("Cora", "CiteSeer", "PubMed")},
    **{
        name: ("HeterophilousGraphDataset", f"{name}/raw")
        for name in ("roman_empire", "amazon_ratings", "minesweeper", "tolokers", "questions")
    },
}


def load_benchmark(name: str, directed: bool | None) -> Graph:
    """Load a benchmark from the raw files under ``GRAPHWRIGHT_DATA`` or, if that is unset, download it."""
    root = os.environ.get("GRAPHWRIGHT_DATA")
    raw = Path(root).expanduser() / BENCHMARKS[name][1] if root else None
    files = sorted(path for path in raw.glob("*") if path.is_file()) if raw else []
    if raw and not files:
        raise InputError(f"{raw} holds no files. Put {name} there, or unset GRAPHWRIGHT_DATA to download it.")
    version = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphwright"
    cached = cache / f"{name}-{version}.npz"
    with contextlib.suppress(InputError):  # absent or damaged: make it again
        return read_npz(cached, directed)
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch) / cached.name
        _save(from_pyg(_process(name, Path(scratch), files)), made)
        with contextlib.suppress(OSError):  # without a cache, loading is only slower
            cache.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(made, cache / Path(scratch).name).replace(cached)
        return read_npz(made, directed)


def _process(name: str, root: Path, files: list[Path]) -> Any:
    import torch_geometric.datasets

    class_name, folder = BENCHMARKS[name]
    dataset = getattr(torch_geometric.datasets, class_name)

    def refuse_download(self: Any) -> None:
        missing = [Path(path).name for path in self.raw_paths if not Path(path).exists()]
        raise InputError(f"{files[0].parent} lacks {', '.join(missing)}. Add them, or unset GRAPHWRIGHT_DATA.")

    if files:
        (root / folder).mkdir(parents=True)
        for path in files:
            shutil.copyfile(path, root / folder / path.name)
        dataset = type(class_name, (dataset,), {"download": refuse_download})
    top = Path(folder).parts[0]
    arguments = {"Actor": (str(root / top),), "Planetoid": (str(root), top, "geom-gcn")}
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            return dataset(*arguments.get(class_name, (str(root), top)))[0]
    except InputError:
        raise
    except Exception as error:  # PyG passes on whatever its several HTTP clients and parsers raise
        raise InputError(
            f"{name} could not be {'read' if files else 'downloaded'} ({error}). "
            f"Set GRAPHWRIGHT_DATA to a folder that has PyG's files for it under {folder}."
        ) from error


def _save(graph: Graph, path: Path) -> None:
    arrays: dict[str, Any] = dict(zip(MASK_KEYS, graph.splits or (), strict=False))
    np.savez_compressed(path, node_features=graph.features, node_labels=graph.labels, edges=graph.edges.T, **arrays)
