"""Read graphs and tables of coefficients through their own methods, whatever package made them."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .. import _checks

Pair: TypeAlias = tuple[Hashable, Hashable, float]  # two variables and a weight


def is_dimod_model(value: Any) -> bool:
    """Return whether this is a ``dimod.BinaryQuadraticModel``."""
    return hasattr(value, "quadratic") and hasattr(value, "change_vartype")


def read_linear(values: Any, name: str) -> dict[Hashable, float]:
    """Return a number for each variable, from a dictionary, a ``Series`` or a list."""
    if hasattr(values, "items"):
        return {key: _checks.real(value, f"{name}[{key!r}]") for key, value in values.items()}
    array = _checks.real_array(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one number for each variable, got shape {array.shape}.")
    return dict(enumerate(array.tolist()))


def read_quadratic(values: Any, name: str) -> tuple[list[Hashable], list[Pair]]:
    """Return the variables and the entries of a dictionary by pairs, or of a square matrix."""
    if isinstance(values, Mapping) and not sparse.issparse(values):
        for key in values:
            if not isinstance(key, tuple) or len(key) != 2:
                raise ValueError(f"The keys of {name} must be pairs of variables, got {key!r}.")
        pairs = [(u, v, _checks.real(w, f"{name}[{u!r}, {v!r}]")) for (u, v), w in values.items()]
        return _ends(pairs), pairs
    labels, matrix = _read_matrix(values, name)
    return labels, _entries(labels, matrix)


def read_graph(graph: Any) -> tuple[list[Hashable], list[Pair]]:
    """Return the nodes of a graph, and its edges with their weights."""
    if hasattr(graph, "weighted_edge_list"):  # rustworkx, where an edge carries any object
        edges = [(u, v, _weight_in(payload)) for u, v, payload in graph.weighted_edge_list()]
        return list(graph.node_indices()), edges
    if hasattr(graph, "nodes") and hasattr(graph, "edges"):  # NetworkX
        return list(graph.nodes), [_read_edge(edge) for edge in graph.edges(data=True)]
    if isinstance(graph, Mapping) and not sparse.issparse(graph):
        return read_quadratic(graph, "graph")
    if not isinstance(graph, Iterable) or isinstance(graph, str):
        raise TypeError(f"graph must be a graph, a list of edges or a matrix, got {graph!r}.")
    graph = graph if hasattr(graph, "shape") else list(graph)
    if _is_adjacency_matrix(graph):
        nodes, matrix = _read_matrix(graph, "graph")
        if not np.allclose((matrix - matrix.T).data, 0, atol=1e-12 * abs(matrix).max()):
            raise ValueError(
                "graph is square, so it is read as an adjacency matrix, but it is not symmetric. "
                "To give edges, write each as a tuple."
            )
        return nodes, _entries(nodes, sparse.triu(matrix, format="coo"))
    rows = graph.itertuples(index=False) if hasattr(graph, "itertuples") else graph
    edges = [_read_edge(row.tolist() if isinstance(row, np.ndarray) else row) for row in rows]
    return _ends(edges), edges


def _is_adjacency_matrix(graph: Any) -> bool:
    """Tell a square table of numbers from a list of edges. Tuples are always edges."""
    if hasattr(graph, "shape"):
        return len(graph.shape) == 2 and graph.shape[0] == graph.shape[1]
    is_square = all(isinstance(row, list | np.ndarray) and len(row) == len(graph) for row in graph)
    return bool(graph) and is_square and np.asarray(graph).dtype.kind in "biuf"


def _read_edge(edge: Any) -> Pair:
    if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
        raise ValueError(f"An edge of graph must be (u, v) or (u, v, weight), got {edge!r}.")
    return edge[0], edge[1], _weight_in(edge[2] if len(edge) == 3 else None)


def _weight_in(payload: Any) -> float:
    weight = payload.get("weight") if isinstance(payload, Mapping) else payload
    return 1.0 if weight is None else _checks.real(weight, "The weight of an edge")


def _read_matrix(values: Any, name: str) -> tuple[list[Hashable], sparse.coo_array]:
    """Return the labels of a square matrix's rows, and the matrix."""
    labels = None
    if hasattr(values, "columns"):  # A DataFrame's rows may come in another order than its columns.
        labels = list(values.columns)
        if set(values.index) == set(labels):
            values = values.loc[labels]
    if not sparse.issparse(values):
        values = _checks.real_array(values, name)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(f"{name} must be a square matrix, got shape {values.shape}.")
    matrix = sparse.coo_array(values)
    matrix = sparse.coo_array((_checks.real_array(matrix.data, name), matrix.coords), matrix.shape)
    return labels or list(range(values.shape[0])), matrix


def _entries(labels: list[Hashable], matrix: Any) -> list[Pair]:
    entries = zip(matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist(), strict=True)
    return [(labels[row], labels[column], value) for row, column, value in entries]


def _ends(pairs: list[Pair]) -> list[Hashable]:
    return [end for first, second, _ in pairs for end in (first, second)]
