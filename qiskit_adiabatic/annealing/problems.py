"""Build problems from graphs, Ising models, QUBOs and lists of costs, and the usual driver."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import PauliList, SparsePauliOp

from .. import _checks
from ..algebra import as_hermitian
from ..dynamics.outcomes import BITS, SPINS, AnnealingProblem, z_strings
from ..linalg.matrix_free import check_qubits
from ._readers import Pair, is_dimod_model, read_graph, read_linear, read_quadratic

MAX_COST_QUBITS = 20
MAX_PAULI_LETTERS = 2**28


def ising(h: Any = None, J: Any = None, offset: float = 0.0) -> AnnealingProblem:
    """Return the problem ``E(s) = offset + Σ_i h_i s_i + Σ_ij J_ij s_i s_j``, for spins ``s = ±1``.

    The spin +1 is the state 0 of its qubit, so that each spin becomes a Z. Every entry of J counts
    once, as in dimod: a symmetric matrix counts each pair twice.

    Args:
        h: The fields, as a list, a ``Series`` or a dictionary by variable. It may also be a whole
            ``dimod.BinaryQuadraticModel``, which is then read in spins.
        J: The couplings, as a dictionary by pairs of variables, or as a dense matrix, a sparse
            matrix or a ``DataFrame``. A table with the columns ``source``, ``target`` and
            ``weight`` is read as pairs.
        offset: A constant.

    Returns:
        The problem. Variables that are integers are put on the qubits in ascending order, and any
        others in the order in which they first appear.

    Raises:
        ValueError: If there is no variable, a number is not finite, or h and J differ in size.

    >>> ising({"a": 0.5}, {("a", "b"): -1}).optima[0]
    {'a': -1, 'b': -1}
    """
    offset = _checks.real(offset, "offset")
    if is_dimod_model(h):
        if J is not None:
            raise ValueError("A dimod model has its own couplings; leave J out.")
        model = h.change_vartype("SPIN", inplace=False)
        return ising(dict(model.linear), dict(model.quadratic), offset + model.offset)
    fields = {} if h is None else read_linear(h, "h")
    coupled, couplings = ([], []) if J is None else read_quadratic(J, "J")
    is_list = fields and not hasattr(h, "items")
    if is_list and (extra := [name for name in coupled if name not in fields]):
        raise ValueError(f"J has the variable {extra[0]!r}, but h lists {len(fields)} fields.")
    return _from_spins([*fields, *coupled], fields, couplings, offset, SPINS)


def qubo(Q: Any, offset: float = 0.0) -> AnnealingProblem:
    """Return the problem ``E(x) = offset + Σ_ij Q_ij x_i x_j``, for bits x that are 0 or 1.

    Each bit is what its qubit reads. Every entry of Q counts once, so Q may be triangular,
    symmetric or neither.

    Args:
        Q: A dictionary by pairs of variables, a dense matrix, a sparse matrix or a ``DataFrame``.
            A table with the columns ``source``, ``target`` and ``weight`` is read as pairs. It
            may also be a ``dimod.BinaryQuadraticModel``, which is then read in bits.
        offset: A constant.

    Returns:
        The problem, with its variables ordered as by :func:`ising`.

    Raises:
        ValueError: If there is no variable, a number is not finite, or Q is not square.

    >>> qubo([[-1, 3], [0, -2]]).costs
    array([ 0., -1., -2.,  0.])
    """
    offset = _checks.real(offset, "offset")
    if is_dimod_model(Q):
        model = Q.change_vartype("BINARY", inplace=False)
        diagonal = {(name, name): bias for name, bias in model.linear.items()}
        return qubo(diagonal | dict(model.quadratic), offset + model.offset)
    variables, entries = read_quadratic(Q, "Q")
    # With x = (1 - s) / 2, a product of two bits is (1 - s_i - s_j + s_i s_j) / 4.
    quarters = [(first, second, weight / 4) for first, second, weight in entries]
    fields: dict[Hashable, float] = defaultdict(float)
    for first, second, quarter in quarters:
        offset += quarter
        fields[first] -= quarter
        fields[second] -= quarter
    return _from_spins(variables, fields, quarters, offset, BITS)


def maxcut(graph: Any) -> AnnealingProblem:
    """Return the problem of cutting a graph in two: ``E(x) = -Σ w_ij [x_i ≠ x_j]``, over edges.

    The cost is minus the weight of the cut, and each node's bit says which side it is on.

    Args:
        graph: A NetworkX or rustworkx graph; a list of edges ``(u, v)`` or ``(u, v, weight)``; a
            dictionary of weights by edge; a table with the columns ``source``, ``target`` and
            optionally ``weight``; or a symmetric adjacency matrix. Nodes may have any
            labels, and an edge with no weight counts as 1. The nodes of a rustworkx graph are
            named by their indices.

    Returns:
        The problem, with its variables ordered as by :func:`ising`.

    Raises:
        ValueError: If there is no node, a weight is not finite, a matrix is not symmetric, or a
            table can be read in two ways.

    >>> maxcut([("a", "b"), ("b", "c"), ("c", "a", 2.5)]).minimum
    -3.5
    """
    nodes, edges = read_graph(graph)
    halves = [(first, second, weight / 2) for first, second, weight in edges]
    return _from_spins(nodes, {}, halves, -sum(half for _, _, half in halves), BITS)


def from_costs(costs: ArrayLike, variables: Iterable[Hashable] | None = None) -> AnnealingProblem:
    """Return the problem with a given cost for each assignment: ``E(x) = costs[Σ_i 2^i x_i]``.

    Args:
        costs: One number for each basis state of the qubits, in Qiskit's order.
        variables: The names of the bits, from qubit 0 on. By default they are 0, 1, ...

    Returns:
        The problem.

    Raises:
        ValueError: If the number of costs is not a power of two, or the names do not fit it.

    >>> from_costs([3, 2, -1, 5], variables=["a", "b"]).optima[0]
    {'a': 0, 'b': 1}
    """
    costs = _checks.real_array(costs, "costs")
    if costs.ndim != 1 or len(costs) < 2 or len(costs).bit_count() != 1:
        raise ValueError(
            f"costs must be a vector of 2, 4, 8, ... numbers, got shape {costs.shape}."
        )
    check_qubits(len(costs), MAX_COST_QUBITS, "a list of costs")
    num_qubits = len(costs).bit_length() - 1
    names = tuple(range(num_qubits) if variables is None else variables)
    if not len(names) == len(set(names)) == num_qubits:
        raise ValueError(f"variables must be {num_qubits} distinct names, got {names}.")
    return _named(z_strings(costs), names, BITS)


def transverse_field(num_qubits: int) -> SparsePauliOp:
    """Return the driver ``-Σ_i X_i``, whose ground state is the even superposition of all answers.

    Args:
        num_qubits: The number of qubits.

    Returns:
        The operator.

    >>> transverse_field(2).to_list()
    [('IX', (-1+0j)), ('XI', (-1+0j))]
    """
    num_qubits = _checks.integer(num_qubits, "num_qubits")
    _check_letters(num_qubits, num_qubits)
    terms = [("X", [qubit], -1) for qubit in range(num_qubits)]
    return SparsePauliOp.from_sparse_list(terms, num_qubits)


def _from_spins(
    names: list[Hashable],
    fields: dict[Hashable, float],
    couplings: list[Pair],
    offset: float,
    variable_values: tuple[int, int],
) -> AnnealingProblem:
    """Return the problem whose operator is ``offset + Σ field Z + Σ coupling Z Z``."""
    variables: list[Any] = list(dict.fromkeys(names))
    if not variables:
        raise ValueError("A problem needs at least one variable.")
    if all(isinstance(name, Integral) for name in variables):
        variables = sorted(map(int, variables))
    qubit_of = {name: qubit for qubit, name in enumerate(variables)}
    num_terms = 1 + len(fields) + len(couplings)
    _check_letters(num_terms, len(variables))
    strings = np.zeros((num_terms, len(variables)), bool)
    for row, name in enumerate(fields, start=1):
        strings[row, qubit_of[name]] = True
    for row, (first, second, _) in enumerate(couplings, start=1 + len(fields)):
        strings[row, qubit_of[first]] = True
        strings[row, qubit_of[second]] ^= True  # a spin times itself is 1
    weights = [offset, *fields.values(), *(weight for _, _, weight in couplings)]
    paulis = PauliList.from_symplectic(strings, np.zeros_like(strings))
    return _named(SparsePauliOp(paulis, weights), tuple(variables), variable_values)


def _named(
    terms: SparsePauliOp, variables: tuple[Hashable, ...], variable_values: tuple[int, int]
) -> AnnealingProblem:
    operator = as_hermitian(terms, "The problem")
    return AnnealingProblem(operator.data, operator.dim, variables, variable_values)


def _check_letters(num_terms: int, num_qubits: int) -> None:
    what = "The number of terms times the number of qubits"
    _checks.within_limit(num_terms * num_qubits, MAX_PAULI_LETTERS, what, "Use fewer variables.")
