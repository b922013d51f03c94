"""Every builder against brute force, signs and bit order included."""

import itertools
import pickle

import dimod
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import rustworkx
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from qiskit_adiabatic.annealing import (
    GHZ,
    MILLIKELVIN,
    from_costs,
    ising,
    maxcut,
    qubo,
    time_to_solution,
)

RNG = np.random.default_rng(0)
MATRIX, FIELDS = RNG.normal(size=(4, 4)), RNG.normal(size=4)


def assert_costs(problem, cost, values):
    """Compare with a function of named variables, reading each basis state as Qiskit does."""
    diagonal = problem.operator.to_matrix().diagonal().real
    for index in range(problem.dim):
        named = {name: values[index >> q & 1] for q, name in enumerate(problem.variables)}
        label = f"{index:0{problem.num_qubits}b}"
        found = [diagonal[index], problem.costs[index], problem.cost(named)]
        assert_allclose([*found, *problem.decode({label: 1}).costs], cost(named), atol=1e-12)
        assert problem.bitstring(named) == label
        assert problem.decode({label: 1})[0] == named


def as_vector(named):
    return np.array([named[i] for i in range(len(named))])


@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.dok_matrix, pd.DataFrame]
)
def test_matrices_count_every_entry_once(form):
    def quadratic(named):
        return as_vector(named) @ MATRIX @ as_vector(named)

    assert_costs(qubo(form(MATRIX), offset=2), lambda x: quadratic(x) + 2, (0, 1))
    spins = ising(FIELDS, form(MATRIX))
    assert_costs(spins, lambda s: quadratic(s) + FIELDS @ as_vector(s), (1, -1))


def test_a_data_frame_is_read_by_its_labels():
    frame = pd.DataFrame(MATRIX, index=list("wxyz"), columns=list("wxyz"))
    problem = ising(pd.Series(FIELDS, list("wxyz")), frame.iloc[::-1])
    assert problem.variables == tuple("wxyz")
    assert_allclose(problem.costs, ising(FIELDS, MATRIX).costs)


LABELS = st.sampled_from(["a", "b", (0, 1), 7, frozenset("c")])
WEIGHTS = st.floats(-10, 10)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.dictionaries(st.tuples(LABELS, LABELS), WEIGHTS, min_size=1, max_size=6))
def test_dictionaries_with_any_labels(entries):
    def products(named):
        return sum(weight * named[u] * named[v] for (u, v), weight in entries.items())

    def cut(named):
        return sum(weight for (u, v), weight in entries.items() if named[u] != named[v])

    assert_costs(qubo(entries), products, (0, 1))
    assert_costs(ising(J=entries), products, (1, -1))
    assert_costs(maxcut(entries), lambda named: -cut(named), (0, 1))


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_dimod_models(vartype):
    model = dimod.generators.gnp_random_bqm(list("pqrs"), 0.7, vartype, random_state=1)
    model.add_variable("idle")
    assert_costs(ising(model), model.spin.energy, (1, -1))
    assert_costs(qubo(model), model.binary.energy, (0, 1))


def test_graphs_in_every_form():
    edges = [(2, 0, 1.5), (1, 2, -0.5), (3, 1, 1.0), (0, 1, 2.0)]
    graph = nx.Graph()
    graph.add_weighted_edges_from(edges)
    adjacency = nx.to_numpy_array(graph, range(4))
    indexed = rustworkx.PyGraph()
    indexed.extend_from_weighted_edge_list(edges)
    forms = [graph, nx.MultiGraph(graph), edges, iter(edges), graph.edges(data=True), indexed]
    forms += [adjacency, adjacency.tolist(), sparse.csr_array(adjacency), pd.DataFrame(edges)]
    table = nx.to_pandas_edgelist(graph)
    forms += [graph.edges, graph.edges(), nx.MultiGraph(graph).edges, np.array(edges)]
    forms += [table[["weight", "source", "target"]], table.assign(length=7), table.to_dict("list")]
    forms += [table.rename(columns=str.title), table.set_axis(["u", "v", "weight"], axis=1)]
    forms += [nx.to_pandas_adjacency(graph)]
    for form in forms:
        problem = maxcut(form)
        assert problem.variables == (0, 1, 2, 3)
        assert_costs(
            problem, lambda x: -nx.cut_size(graph, filter(x.get, x), weight="weight"), (0, 1)
        )


def test_square_tables_of_pairs_are_no_matrices():
    path = pd.DataFrame({"source": [0, 1], "target": [1, 2]})
    for form in [path, path.assign(colour="red"), np.array([["a", "b"], ["b", "c"]])]:
        assert_allclose(maxcut(form).costs, maxcut([(0, 1), (1, 2)]).costs)
    table = pd.DataFrame({"weight": [3, -1, 2], "source": [0, 1, 2], "target": [1, 2, 0]})
    entries = {(0, 1): 3, (1, 2): -1, (2, 0): 2}
    for build in [maxcut, qubo, lambda J: ising(J=J)]:
        assert build(table).variables == (0, 1, 2)
        assert_allclose(build(table).costs, build(entries).costs)


def test_small_matrices_stay_matrices():
    names = ["source", "target"]
    loops = [[0, 3], [3, 2]]
    forms = [[[0, 3], [3, 0]], [[0.5, 3], [3, 0]], sparse.csr_array(loops)]
    for form in [*forms, pd.DataFrame(loops, names, names)]:
        assert maxcut(form).costs.tolist() == [0, -3, -3, 0]


def test_lone_nodes_are_variables_and_all_optima_are_listed():
    graph = nx.grid_2d_graph(2, 2)
    graph.add_node("alone")
    problem = maxcut(graph)
    assert problem.variables == tuple(graph)
    assert problem.minimum == -4
    assert len(problem.optima.counts) == 4


def test_cost_vectors():
    costs = RNG.normal(size=16)
    problem = from_costs(costs, "abcd")
    assert_costs(problem, lambda x: costs[x["a"] + 2 * x["b"] + 4 * x["c"] + 8 * x["d"]], (0, 1))
    assert len(from_costs(qubo(MATRIX).costs).operator) == 11
    assert len(from_costs([0, 0]).optima) == 2


def test_counts_of_a_hundred_qubits_are_decoded():
    problem = maxcut(nx.cycle_graph(100))
    samples = problem.decode({"0" * 99 + "1": 3, "01" * 50: 1})
    assert samples.costs.tolist() == [-2, -2, -2, -100]
    assert (samples.best[0], samples.best[1]) == (1, 0)
    assert pd.DataFrame(samples).shape == (4, 100)
    with pytest.raises(ValueError, match="above the limit"):
        _ = problem.minimum


def test_a_problem_cannot_be_changed_and_survives_pickling():
    problem = qubo(MATRIX)
    before = problem.cost([1, 0, 1, 1])
    problem.operator.coeffs *= 2
    assert pickle.loads(pickle.dumps(problem)).cost([1, 0, 1, 1]) == before
    with pytest.raises(ValueError, match="read-only"):
        problem.costs[0] = 1


def test_time_to_solution_is_the_time_to_reach_the_confidence():
    for probability, confidence in itertools.product([1e-12, 0.01, 0.6], [0.9, 0.99]):
        repeats = time_to_solution(3, probability, confidence) / 3
        assert -np.expm1(repeats * np.log1p(-probability)) == pytest.approx(confidence)
    assert time_to_solution([3, 4], [0.995, 1]).tolist() == [3, 4]


def test_a_millikelvin_in_gigahertz():
    assert pytest.approx(0.0208366, abs=1e-7) == MILLIKELVIN / GHZ


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ising(), "at least one variable"),
        (lambda: ising([1, 2], MATRIX), "h lists 2 fields"),
        (lambda: ising({"a": np.nan}), r"h\['a'\] must be finite"),
        (lambda: qubo(np.ones((2, 3))), "square"),
        (lambda: qubo({"a": 1}), "pairs of variables"),
        (lambda: maxcut(np.triu(np.ones((3, 3)))), "not symmetric"),
        (lambda: maxcut([(1, 2, 3, 4)]), "An edge"),
        (lambda: maxcut([[0, 1], [1, 2]]), "ambiguous.*nonzero diagonal"),
        (lambda: maxcut(pd.DataFrame({"source": [0], "target": [1], "length": [2]})), "'length'"),
        (lambda: maxcut(pd.DataFrame({"u": [0], "v": [1], "length": [2]})), "name the columns"),
        (lambda: maxcut({"source": [0, 1], "target": [1]}), "same length"),
        (lambda: maxcut({"source": [0, 1], "target": [1, np.nan]}), "node.*finite"),
        (lambda: qubo(pd.DataFrame({"source": [0, 1], "target": [1, 2]})), "named 'weight'"),
        (lambda: qubo(pd.DataFrame({"i": [0, 1, 2], "j": [1, 2, 0], "q": 0.5})), "Q is ambiguous"),
        (lambda: ising(J=[(0, 1, 0.5), (1, 2, 0.5), (0, 2, 1)]), "J is ambiguous"),
        (lambda: from_costs([1, 2, 3]), "2, 4, 8"),
        (lambda: from_costs([1, 2], "ab"), "1 distinct"),
        (lambda: ising([1, 1]).cost([0, 1]), "one of the values"),
        (lambda: qubo({("a", "b"): 1}).cost({"a": 1}), "no value for the variable 'b'"),
        (lambda: ising([1, 1]).decode({"0": 1}), "keys of 2 bits"),
        (lambda: time_to_solution(1, 1.5), "between 0 and 1"),
        (lambda: time_to_solution(0, 0.5), "positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
