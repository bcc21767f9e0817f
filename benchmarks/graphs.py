"""The public graphs that the benchmarks use, by name."""

from functools import cache
from pathlib import Path

from graphwright import Graph

WEBKB = ("cornell_2020", "texas", "wisconsin")
HETEROPHILIC, HOMOPHILIC = (*WEBKB, "actor"), ("cora", "citeseer", "pubmed")
SEVEN = (*HETEROPHILIC, *HOMOPHILIC)
_FILES = {
    "cornell_2020": ("npz/cornell_2020.npz", {"directed": True}),
    "chameleon_filtered": ("npz/chameleon_filtered.npz", {}),
    "reddit_banned": ("npz/reddit_banned.npz", {}),
    "airports": ("tables/airports", {"label": "runways"}),
    "wordnet": ("tables/wordnet", {}),
}


@cache
def load(folder: Path, name: str) -> Graph:
    """``folder`` holds the files of the graphs that PyG does not have."""
    if name not in _FILES:
        return Graph.load(name)
    path, options = _FILES[name]
    return Graph.load(folder / path, **options)
