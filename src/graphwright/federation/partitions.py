"""Cutting one graph into sites, to simulate a federation."""

import heapq
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from graphwright.base.errors import InputError
from graphwright.federation.louvain import communities
from graphwright.graph.database_rows import edges_among_nodes
from graphwright.graph.graph import Graph
from graphwright.graph.hops import adjacency, hop_set
from graphwright.graph.strata import strata
from graphwright.relational.encoding import form_of
from graphwright.relational.subsets import up_to

Partition = Literal["dirichlet", "louvain", "metis"]


def as_known(graph: Graph, time: float) -> Graph:
    """Return the graph to partition. A later edge would put the future partners of timed examples together."""
    if graph.database is None or form_of(graph) != "timed":
        return graph
    known, rows = up_to(graph.database, time)
    edges = np.hstack([np.zeros((2, 0), np.int64), *edges_among_nodes(known).values()])
    return replace(graph, edges=np.flatnonzero(rows >= 0)[edges], edge_weights=None, edge_types=None)


def partition(graph: Graph, sites: int, kind: Partition, beta: float, seed: int) -> list[np.ndarray]:
    """Return each site's rows. No site is empty. Linked tables with no edges among their nodes are cut at random."""
    if sites > graph.n_nodes:
        raise InputError(f"{graph.n_nodes} nodes cannot make {sites} sites.\nLower --clients.")
    if kind == "dirichlet":
        owner = _dirichlet(strata(graph.labels), sites, beta, np.random.default_rng(seed))
    elif graph.database is not None and not graph.n_edges:
        owner = np.random.default_rng(seed).permutation(graph.n_nodes) % sites
    else:
        # METIS can crash on repeated edges and self-loops, and a one-hop set has neither.
        links = hop_set(adjacency(graph.edges, graph.n_nodes, "undirected"), 1, None, np.arange(graph.n_nodes))
        owner = _louvain(links, sites, seed) if kind == "louvain" else _metis(links, sites, seed)
    for empty in np.flatnonzero(np.bincount(owner, minlength=sites) == 0):
        largest = np.flatnonzero(owner == np.bincount(owner).argmax())
        owner[np.random.default_rng(seed).permutation(largest)[: len(largest) // 2]] = empty
    return [np.flatnonzero(owner == site) for site in range(sites)]


def _dirichlet(labels: np.ndarray, sites: int, beta: float, random: np.random.Generator) -> np.ndarray:
    """Deal out each stratum, such as a class, and the unlabelled nodes, in shares drawn from Dirichlet(β)."""
    owner = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))
        ends = np.cumsum(random.dirichlet([beta] * sites))[:-1] * len(rows)
        owner[rows] = np.searchsorted(ends, np.arange(len(rows)) + 0.5)
    return owner


def _louvain(links: csr_array, sites: int, seed: int) -> np.ndarray:
    """Give each community, largest first, to the site that has the fewest nodes."""
    community = communities(links, seed)
    sizes, held = np.bincount(community), [(0, site) for site in range(sites)]
    owner = np.empty(len(sizes), np.int64)
    for k in np.argsort(-sizes, kind="stable").tolist():
        nodes, site = held[0]
        owner[k] = site
        heapq.heapreplace(held, (nodes + int(sizes[k]), site))
    return owner[community]


def _metis(links: csr_array, sites: int, seed: int) -> np.ndarray:
    try:
        import pymetis
    except ImportError as error:
        raise InputError("--partition metis needs pymetis.\nInstall it with: pip install pymetis") from error
    rows = pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64))
    return np.array(pymetis.part_graph(sites, rows, options=pymetis.Options(seed=seed % 2**31))[1], np.int64)
