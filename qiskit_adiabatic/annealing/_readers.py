"""Read graphs and tables of coefficients through their own methods, whatever package made them."""

from collections.abc import Hashable, Iterable, Mapping, Sized
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .. import _checks

Pair: TypeAlias = tuple[Hashable, Hashable, float]  # two variables and a weight
_NAME = "In a DataFrame of pairs, name the columns 'source', 'target' and 'weight'."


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
    """Return the variables and the entries of a dictionary or table of pairs, or of a matrix."""
    if _is_edge_table(values):
        pairs = _read_table(values, name, needs_weights=True)
        return _ends(pairs), pairs
    if _is_dictionary(values):
        for key in values:
            if not isinstance(key, tuple) or len(key) != 2:
                raise ValueError(f"The keys of {name} must be pairs of variables, got {key!r}.")
        pairs = [(u, v, _checks.real(w, f"{name}[{u!r}, {v!r}]")) for (u, v), w in values.items()]
        return _ends(pairs), pairs
    if _may_be_three_entries(values):
        raise ValueError(
            f"{name} is ambiguous: it may be a 3 x 3 matrix, or three rows (i, j, weight). Give a "
            f"matrix as an array, and pairs as a dictionary. {_NAME}"
        )
    labels, matrix = _read_matrix(values, name)
    return labels, _entries(labels, matrix)


def read_graph(graph: Any) -> tuple[list[Hashable], list[Pair]]:
    """Return the nodes of a graph, and its edges with their weights."""
    if hasattr(graph, "weighted_edge_list"):  # rustworkx, where an edge carries any object
        edges = [(u, v, _weight_in(payload)) for u, v, payload in graph.weighted_edge_list()]
        return list(graph.node_indices()), edges
    if hasattr(graph, "nodes") and hasattr(graph, "edges"):  # NetworkX
        return list(graph.nodes), [
            (u, v, _weight_in(data)) for u, v, data in graph.edges(data=True)
        ]
    if isinstance(graph, Mapping) and callable(edges_of := getattr(graph, "data", None)):
        graph = edges_of()  # NetworkX's view of the edges
    if _is_edge_table(graph):
        edges = _read_table(graph, "graph", needs_weights=False)
        return _ends(edges), edges
    if _is_dictionary(graph):
        return read_quadratic(graph, "graph")
    if not isinstance(graph, Iterable) or isinstance(graph, str):
        raise TypeError(f"graph must be a graph, a list of edges or a matrix, got {graph!r}.")
    graph = graph if hasattr(graph, "shape") else list(graph)
    if _is_adjacency_matrix(graph):
        return _read_adjacency_matrix(graph)
    if _has_named_columns(graph) and len(graph.columns) != 2:
        raise ValueError(
            f"graph has the columns {list(graph.columns)}, which do not say what they hold. {_NAME}"
        )
    rows = graph.itertuples(index=False) if hasattr(graph, "itertuples") else graph
    edges = [_read_edge(row.tolist() if isinstance(row, np.ndarray) else row) for row in rows]
    return _ends(edges), edges


def _is_dictionary(value: Any) -> bool:
    return isinstance(value, Mapping) and not sparse.issparse(value)


def _has_named_columns(value: Any) -> bool:
    return hasattr(value, "columns") and list(value.columns) != list(range(len(value.columns)))


def _is_labelled_matrix(value: Any) -> bool:
    """Return whether this is a ``DataFrame`` with the same names on its rows and its columns."""
    return _has_named_columns(value) and set(value.index) == set(value.columns)


def _is_edge_table(value: Any) -> bool:
    """Return whether this is a ``DataFrame`` or dictionary whose column names tell of edges."""
    if not (_is_dictionary(value) or _has_named_columns(value)) or _is_labelled_matrix(value):
        return False
    names = {key.lower() for key in value if isinstance(key, str)}
    return {"source", "target"} <= names or ("weight" in names and len(list(value)) == 3)


def _read_table(table: Any, name: str, needs_weights: bool) -> list[Pair]:
    """Return the rows of a table of edges. Beside a weight, two columns can only be the ends."""
    columns = {str(key).lower(): table[key] for key in table}
    if len(columns) != len(list(table)):
        raise ValueError(f"{name} has two columns of one name, in {list(table)}.")
    if any(_is_dictionary(c) or not isinstance(c, Sized) for c in columns.values()):
        raise ValueError(f"Each column of {name} must be a list.")
    if len({len(column) for column in columns.values()}) != 1:
        raise ValueError(f"The columns of {name} must have the same length.")
    weights = columns.pop("weight", None)
    ends = ["source", "target"] if {"source", "target"} <= columns.keys() else list(columns)
    sources, targets = (columns.pop(end) for end in ends)
    if weights is None:
        if needs_weights:
            raise ValueError(f"{name} is a table of pairs, so it needs a column named 'weight'.")
        for key, column in columns.items():
            if all(isinstance(entry, Real) for entry in column):
                raise ValueError(
                    f"{name} has no column 'weight', and {key!r} may or may not be meant as one. "
                    "Rename that column to 'weight', or drop it."
                )
        weights = [1.0] * len(sources)
    return [_read_edge(row) for row in zip(sources, targets, weights, strict=True)]


def _is_adjacency_matrix(graph: Any) -> bool:
    """Tell a square table of numbers from a list of edges. Tuples are always edges."""
    if sparse.issparse(graph) or _is_labelled_matrix(graph):
        return True
    rows = np.asarray(graph) if hasattr(graph, "shape") else graph
    is_square = all(isinstance(row, list | np.ndarray) and len(row) == len(rows) for row in rows)
    return len(rows) > 0 and is_square and all(isinstance(x, Real | np.bool_) for x in rows[0])


def _read_adjacency_matrix(graph: Any) -> tuple[list[Hashable], list[Pair]]:
    """Return the nodes and edges of a square table, unless its rows may be meant as edges."""
    nodes, matrix = _read_matrix(graph, "graph")
    if not np.allclose((matrix - matrix.T).data, 0, atol=1e-12 * abs(matrix).max()):
        raise ValueError(
            "graph is square, so it is read as an adjacency matrix, but it is not symmetric. "
            f"To give edges, write each as a tuple. {_NAME}"
        )
    may_be_edges = len(nodes) in (2, 3) and not (matrix.toarray()[:, :2] % 1).any()
    is_declared = sparse.issparse(graph) or _is_labelled_matrix(graph)
    if may_be_edges and matrix.diagonal().any() and not is_declared:
        raise ValueError(
            f"graph is ambiguous: it may be {len(nodes)} edges, or an adjacency matrix with a "
            "nonzero diagonal. For a matrix, set the diagonal to zero, which changes no cut. "
            f"To give edges, write each as a tuple. {_NAME}"
        )
    return nodes, _entries(nodes, sparse.triu(matrix, format="coo"))


def _may_be_three_entries(values: Any) -> bool:
    """Return whether a 3 x 3 table comes in a form that is usual for rows ``(i, j, weight)``."""
    if _has_named_columns(values):
        if values.shape != (3, 3) or _is_labelled_matrix(values):
            return False
        return sum(all(map(_is_index, column)) for _, column in values.items()) >= 2
    if not isinstance(values, list | tuple) or len(values) != 3:
        return False
    is_triple = [isinstance(row, tuple) and len(row) == 3 for row in values]
    return all(is_triple) and all(_is_index(i) and _is_index(j) for i, j, _ in values)


def _is_index(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def _read_node(node: Any) -> Hashable:
    """Undo the conversion to floats that a table makes of integers beside weights."""
    if not isinstance(node, float | np.floating):
        return node
    number = _checks.real(node, "A node of an edge")
    return int(number) if number.is_integer() else number


def _read_edge(edge: Any) -> Pair:
    if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
        raise ValueError(f"An edge of graph must be (u, v) or (u, v, weight), got {edge!r}.")
    return _read_node(edge[0]), _read_node(edge[1]), _weight_in(edge[2] if len(edge) == 3 else None)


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
