"""General H(t), closed and open, against closed forms and QuTiP."""

import io
import math
import pickle
import tracemalloc

import numpy as np
import pytest
import qutip
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import (
    DensityMatrix,
    SparsePauliOp,
    random_density_matrix,
    random_hermitian,
    random_pauli_list,
    random_statevector,
)
from scipy import sparse
from scipy.interpolate import CubicSpline
from tqdm import tqdm

from qiskit_adiabatic.dynamics import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic.dynamics import evolve
from qiskit_adiabatic.dynamics.methods.taylor import generators as _generators
from qiskit_adiabatic.dynamics.methods.taylor import runs as solver

X, Y, Z = map(SparsePauliOp, "XYZ")
LOWER = np.array([[0, 1], [0, 0]])


def with_qutip(terms, start, times, jumps=()):
    def convert(op):
        return qutip.Qobj(op.to_matrix() if hasattr(op, "to_matrix") else op)

    hamiltonian = [[convert(op), lambda t, f=f: f(t)] for op, f in terms]
    options = {"method": "vern9", "atol": 1e-13, "rtol": 1e-12, "nsteps": 10**6}
    options["matrix_form"] = True
    if not jumps and np.ndim(start) == 1:
        del options["matrix_form"]
    jumps = [convert(jump) for jump in jumps]
    result = qutip.mesolve(hamiltonian, qutip.Qobj(start), times, jumps, options=options)
    return np.array([state.full().squeeze() for state in result.states])


def assert_turns_by(area, coefficient, duration, atol=1e-9, **options):
    result = evolve(Sweep([("X", coefficient)], duration, **options), initial_state="0")
    expected = [np.cos(area), -1j * np.sin(area)]
    np.testing.assert_allclose(result.final_state.data, expected, rtol=0, atol=atol)


@pytest.mark.parametrize("coupling", [0.2, 0.5, 1.0])
def test_landau_zener(coupling):
    result = evolve(Sweep([coupling * X, (Z, [-300, 300])], 600))
    assert 1 - result.fidelity == pytest.approx(np.exp(-np.pi * coupling**2), abs=1e-7)


def test_rabi_oscillation_with_detuning():
    drive = [(X, lambda t: 0.15 * np.cos(4.6 * t)), (Y, lambda t: 0.15 * math.sin(4.6 * t))]
    result = evolve(Sweep([2.5 * Z, *drive], 60), initial_state="0", num_points=41)
    flipped = 0.3**2 / 0.5**2 * np.sin(0.5 * result.times / 2) ** 2
    np.testing.assert_allclose(result.expectations("Z"), 1 - 2 * flipped, atol=1e-9)


def test_dephasing_and_decay():
    jumps = [0.1**0.5 * Z, 0.3**0.5 * LOWER]
    result = evolve(
        Sweep([(Z, lambda t: t)], 5), initial_state="+", jump_operators=jumps, num_points=9
    )
    t = result.times
    assert isinstance(result.final_state, DensityMatrix) and result.final_state.is_valid()
    np.testing.assert_allclose(result.states[:, 0, 1], np.exp(-0.35 * t - 1j * t**2) / 2, atol=1e-9)
    np.testing.assert_allclose(result.states[:, 1, 1], np.exp(-0.3 * t) / 2, atol=1e-9)


def test_decay_alone_and_stiff():
    result = evolve(Sweep([0 * Z], 10), initial_state="1", jump_operators=[30 * LOWER])
    np.testing.assert_allclose(result.final_state.data, np.diag([1, 0]), atol=1e-9)


def random_terms(dim, kind, seed):
    rng = np.random.default_rng(seed)
    functions = [lambda t: 1.0, lambda t: np.sin(2 * t), lambda t: math.exp(-((t - 1) ** 2))]
    if kind == "pauli":
        n = dim.bit_length() - 1
        lists = [random_pauli_list(n, 5, seed + k, phase=False) for k in range(3)]
        operators = [SparsePauliOp(paulis, rng.normal(size=5)) for paulis in lists]
    else:
        operators = [random_hermitian(dim, seed=seed + k).data / dim**0.5 for k in range(3)]
    if kind == "scattered":
        masks = (np.triu(rng.random((dim, dim)) < 3 / dim) for _ in operators)
        operators = [
            sparse.csr_array(op * (m | m.T)) for op, m in zip(operators, masks, strict=True)
        ]
    if kind == "sparse":
        operators = [sparse.csr_array(np.triu(np.tril(op, 1), -1)) for op in operators]
    return list(zip(operators, functions, strict=True))


@pytest.mark.parametrize(
    "dim, kind",
    [(2, "pauli"), (16, "pauli"), (256, "pauli"), (3, "dense"), (40, "dense"), (131, "dense")]
    + [(10, "sparse"), (300, "sparse"), (201, "scattered")],
)
def test_closed_systems_match_qutip(dim, kind):
    terms, start = random_terms(dim, kind, dim), random_statevector(dim, seed=1).data
    result = evolve(Sweep(terms, 3), initial_state=start, num_points=4)
    np.testing.assert_allclose(result.states, with_qutip(terms, start, result.times), atol=1e-9)


@pytest.mark.parametrize(
    "dim, kind",
    [(2, "pauli"), (16, "pauli"), (3, "dense"), (8, "sparse"), (20, "dense")]
    + [(37, "sparse"), (41, "scattered")],
)
@pytest.mark.parametrize("num_jumps", [0, 2])
def test_open_systems_match_qutip(dim, kind, num_jumps):
    terms, start = random_terms(dim, kind, dim), random_density_matrix(dim, seed=1).data
    a, b, c = (op for op, _ in random_terms(dim, kind, 99))
    jumps = [0.2 * (a + 1j * b), (0.1 + 0.2j) * c][:num_jumps]
    result = evolve(Sweep(terms, 2), initial_state=start, jump_operators=jumps, num_points=3)
    expected = with_qutip(terms, start, result.times, jumps)
    np.testing.assert_allclose(result.states, expected, atol=1e-9)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("dim", [2, 8])
def test_jump_matrices_beside_pauli_sums(dim, static):
    terms, start = random_terms(dim, "pauli", 3), np.eye(dim)[-1]
    jumps = [0.4 * np.kron(LOWER, np.eye(dim // 2))]
    sweep = Sweep([terms[1], terms[0][0] if static else terms[0]], 2)
    result = evolve(sweep, initial_state=start, jump_operators=jumps, num_points=3)
    expected = with_qutip(terms[:2], start, result.times, jumps)
    np.testing.assert_allclose(result.states, expected, atol=1e-9)


@pytest.mark.parametrize("dim, kind", [(40, "sparse"), (256, "dense")])
def test_operators_too_large_for_tables(dim, kind, monkeypatch):
    terms, start = random_terms(dim, kind, 1), random_statevector(dim, seed=1).data
    expected = with_qutip(terms, start, [0, 1])[-1]
    monkeypatch.setattr(_generators, "_MAX_ENTRIES", 0)
    monkeypatch.setattr(_generators, "MAX_DENSE_DIM", 0)
    result = evolve(Sweep(terms, 1), initial_state=start)
    np.testing.assert_allclose(result.states[-1], expected, atol=1e-9)


def test_a_driven_damped_oscillator_stays_coherent():
    a = sparse.diags_array(np.arange(1, 60) ** 0.5, offsets=1, format="csr")
    sweep = Sweep([a.T @ a, (a + a.T, np.cos)], 4)
    rho = evolve(sweep, jump_operators=[0.5 * a], initial_state=np.eye(60)[0]).states[-1]
    rate = 1j + 0.125
    mean = -0.5j * sum((np.exp(4 * w) - np.exp(-4 * rate)) / (rate + w) for w in (1j, -1j))
    assert np.trace(a @ rho) == pytest.approx(mean, abs=1e-9)
    assert np.trace(rho @ rho) == pytest.approx(1, abs=1e-9)


def test_a_result_pickles_with_its_lambdas():
    result = evolve(Sweep([Z, (X, lambda t: t**2)], 2), num_points=3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).fidelities, result.fidelities)


def test_seventeen_qubits_in_a_few_vectors_with_a_bar(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(solver, "progress_bar", lambda n, *_: tqdm(total=n, file=screen))
    fields = np.linspace(0.5, 1.5, 17)
    x, z = (
        SparsePauliOp.from_sparse_list([(p, [i], f) for i, f in enumerate(fields)], 17)
        for p in "XZ"
    )
    evolve(Sweep.annealing(x, z, 1e-3), initial_state="0" * 17, progress=False)  # compiles
    screen.truncate(0)
    tracemalloc.start()
    state = evolve(Sweep.annealing(x, z, 0.5), initial_state="0" * 17).final_state.data
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 16 * state.nbytes
    assert "100%" in screen.getvalue()
    expected = np.ones(1)
    for f in fields:
        terms = [(f * X, lambda t: 1 - 2 * t), (f * Z, lambda t: 2 * t)]
        expected = np.kron(with_qutip(terms, np.array([1, 0]), [0, 0.5])[-1], expected)
    assert np.linalg.norm(state - expected) < 1e-9


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-9])
def test_the_tolerance_bounds_the_final_error(tolerance):
    terms, start = random_terms(8, "pauli", 3), random_statevector(8, seed=0).data
    state = evolve(Sweep(terms, 40), initial_state=start, tolerance=tolerance).final_state.data
    assert np.linalg.norm(state - with_qutip(terms, start, [0, 40])[-1]) < tolerance


@pytest.mark.parametrize("num_points", [None, 2, 7, 1001])
def test_a_narrow_pulse_is_found_on_any_grid(num_points):
    pulse = Sweep([("X", lambda t: 5 * np.pi if 70 <= t < 70.1 else 0)], 100)
    result = evolve(pulse, initial_state="0", num_points=num_points)
    assert result.expectation("Z") == pytest.approx(-1, abs=1e-12)


@given(st.floats(0, 99), st.floats(0.0051, 1))
def test_every_pulse_wider_than_the_resolution_is_found(start, width):
    assert_turns_by(1, lambda t: ((start <= t) & (t < start + width)) / width, 100)


def test_narrower_pulses_by_breakpoints_or_resolution():
    def pulse(t):
        return 1e4 * ((t > 31.4) & (t < 31.4001))

    assert_turns_by(1, pulse, 100, breakpoints=[31.4, 31.4001])
    assert_turns_by(1, pulse, 100, resolution=9e-5)


@pytest.mark.parametrize(
    "coefficient, duration, area",
    [
        (500, 100, 5e4),
        (lambda t: 3, 2, 6),
        (lambda t: t**9, 1.5, 1.5**10 / 10),
        (np.sqrt, 4, 16 / 3),
        (lambda t: abs(t - 1), 3, 2.5),
        (lambda t: 100 * np.cos(300 * t), 100, np.sin(3e4) / 3),
        (lambda t: np.exp(-(((t - 617) / 0.02) ** 2)), 1000, 0.02 * np.pi**0.5),
        (lambda t: t % 1 < 0.3, 100, 30),
        (lambda t: 1e9 * np.sin(1e9 * t), 2e-9, 1 - np.cos(2)),
        ([0, 2, 2, 1], 3, 4.5),
        (np.float32([0, 2, 2, 1]), 3, 4.5),
        (([-1, 1, 1, 5], [0, 2, 4, 4]), 3, 9.5),
        (CubicSpline([0, 1, 2, 3], [0, 1, 8, 27]), 3, 81 / 4),
        (CubicSpline([-1, 2, 3, 4], [-1, 8, 27, 64]), 3, 81 / 4),
        (1, 0, 0),
        (0, 1, 0),
    ],
)
def test_coefficients_of_every_form(coefficient, duration, area):
    assert_turns_by(area, coefficient, duration)


def test_a_single_precision_function():
    assert_turns_by(np.sin(3), lambda t: np.float32(np.cos(t)), 3, atol=1e-5)


def test_a_large_offset_only_turns_the_phase():
    sweep = Sweep([("X", 1), ("I", [0, 2e9]), 3 * np.eye(2)], 1)
    expected = np.exp(-1j * (1e9 + 3)) * np.array([np.cos(1), -1j * np.sin(1)])
    np.testing.assert_allclose(evolve(sweep, initial_state="0").states[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "schedule", [lambda u: math.pow(u, 2), CubicSpline([0, 0.5, 1], [0, 0.25, 1])]
)
def test_annealing_follows_its_schedule_from_the_ground_state(schedule):
    result = evolve(Sweep.annealing(-X, [[1, 0], [0, -1]], 5, schedule))
    terms = [(-X, lambda t: 1 - t**2 / 25), (Z, lambda t: t**2 / 25)]
    expected = with_qutip(terms, np.ones(2) / 2**0.5, [0, 5])[-1]
    np.testing.assert_allclose(result.final_state.data, expected, atol=1e-9)
    assert result.fidelity == pytest.approx(abs(expected[1]) ** 2)


def test_terms_are_told_apart():
    sweep = Sweep([[[0, 1], [1, 0]], ([0, 0, 1], 2), ["Y", np.cos], (np.eye(2), [0, 1])], 1)
    np.testing.assert_allclose(sweep(0).data, (X + 2 * Z + Y).to_matrix())
    shared = Sweep([("X", np.cos), ("Z", np.cos)], 2), Sweep([(X + Z, np.cos)], 2)
    np.testing.assert_allclose(*(evolve(sweep).states for sweep in shared), atol=1e-12)


def noise(t):
    return (1e6 * t) ** 2 % 1


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Sweep([LOWER], 1), r"terms\[0\] must be Hermitian"),
        (lambda: Sweep(["X", "XX"], 1), r"terms\[1\] has 4 levels"),
        (lambda: Sweep([], 1), "terms must hold"),
        (lambda: Sweep("X", 1), "terms must be a list"),
        (lambda: Sweep(["X"], -1), "duration"),
        (lambda: Sweep(["X"], 1, breakpoints=[np.nan]), "breakpoints"),
        (lambda: Sweep(["X"], 1, resolution=1e-12), "resolution"),
        (lambda: Sweep([("X", None)], 1), "a function or samples, got None"),
        (lambda: Sweep([("X", np.nan)], 1), r"coefficient of terms\[0\] must be finite"),
        (lambda: Sweep([("X", ([0, 1], [0, 1]))], 2), "span 0 to 2"),
        (lambda: Sweep.annealing("X", "ZZ", 1), "final has 4"),
        (lambda: evolve(Sweep(["Z", ("X", lambda t: np.exp(1j * t))], 1)), r"terms\[1\].*real"),
        (lambda: evolve(Sweep([("X", lambda t: np.where(t < 0.5, 1, np.nan))], 1)), "finite"),
        (lambda: evolve(Sweep([("X", lambda t: [t, t])], 1)), "one number"),
        (lambda: evolve(Sweep([("X", noise)], 1)), "too rough"),
        (lambda: evolve(Sweep(["ZZ"], 1)), "pass initial_state"),
        (lambda: evolve(Sweep(["Z" * 14], 1)), "pass initial_state"),
        (lambda: evolve(Sweep(["Z"], 1), jump_operators=["ZZ"]), r"jump_operators\[0\].*shape"),
        (lambda: evolve(Sweep(["Z"], 1), jump_operators=[LOWER * np.nan]), "finite"),
        (lambda: evolve(Sweep(["Z"], 1), jump_operators=["decay"]), r"jump_operators\[0\]"),
        (lambda: evolve(Sweep(["Z" * 25], 1)), "limit of 24"),
        (lambda: evolve(Sweep(["Z" * 100], 1)), "limit of 24"),
        (lambda: evolve(Sweep(["Z" * 11], 1), jump_operators=["Z" * 11]), "limit of 10"),
        (lambda: evolve(Sweep(["Z" * 20], 1), num_points=1000), "num_points"),
        (lambda: evolve(Sweep([5e9 * Z], 100)), "units"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
