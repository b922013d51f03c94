"""What ``evolve`` does around its methods: times, observables, batches, workers and results."""

import joblib
import numpy as np
import pytest
import qutip
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector, random_hermitian
from scipy.linalg import expm
from scipy.special import erf

from qiskit_adiabatic import ConstantSpeed, Track, evolve
from qiskit_adiabatic import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic.dynamics.equations import EQUATIONS, Equation
from qiskit_adiabatic.dynamics.methods.taylor import model
from qiskit_adiabatic.dynamics.systems import states

LOWER = np.array([[0, 1], [0, 0]])
t, a, T = map(Parameter, "taT")
SWEEP = Sweep([("X", [1, 0.2, 0.7, 0]), ("Z", np.sin)], 6)
TRACK = Track(None, [("Y", 1.0), ("X", 2.0)])


def on_sites(n, letters, weights):
    terms = [(letters, range(i, i + len(letters)), w) for i, w in enumerate(weights)]
    return SparsePauliOp.from_sparse_list(terms, n)


@pytest.mark.parametrize("method", ["auto", "taylor", "ode"])
@pytest.mark.parametrize("system, timing", [(SWEEP, None), (TRACK, ConstantSpeed(2))])
@pytest.mark.parametrize("picked", [[1, 2, 2, 11], [0], [4, 8, 12]])
def test_states_do_not_depend_on_the_grid(system, timing, method, picked):
    even = evolve(system, timing, num_points=13)
    uneven = evolve(system, timing, times=even.times[picked].tolist(), method=method)
    np.testing.assert_allclose(uneven.states, even.states[picked], atol=2e-9)
    np.testing.assert_allclose(uneven.fidelities, even.fidelities[picked], atol=2e-9)
    assert uneven.duration == even.times[picked[-1]]


@pytest.mark.parametrize("jumps", [[], [0.3 * LOWER]])
@pytest.mark.parametrize("system, timing", [(SWEEP, None), (TRACK, ConstantSpeed(2))])
def test_observables_in_place_of_states(system, timing, jumps):
    options = {"num_points": 5, "jump_operators": jumps}
    whole = evolve(system, timing, **options)
    lean = evolve(system, timing, observables=["Z", LOWER], **options)
    x, y, z = whole.expectations(["X", "Y", "Z"])
    np.testing.assert_allclose(lean.expectation_values, [z, (x + 1j * y) / 2], atol=1e-12)
    np.testing.assert_allclose(lean.expectations(np.diag([1, -1])), z, atol=1e-12)
    assert len(lean.states) == 1 and lean.fidelity == pytest.approx(whole.fidelity)
    with pytest.raises(ValueError, match="leave out observables"):
        lean.expectations("X")


def test_observables_lift_the_limit_on_stored_states(monkeypatch):
    monkeypatch.setattr(states, "MAX_STORED", 2**15)
    spins = Sweep([on_sites(13, "X", np.ones(13))], 1)
    result = evolve(spins, initial_state=0, num_points=99, observables=[on_sites(13, "Z", [1])])
    np.testing.assert_allclose(result.expectation_values[0], np.cos(2 * result.times), atol=1e-9)


def test_a_list_of_observables_on_many_qubits():
    result = evolve(Sweep([on_sites(14, "X", [1])], 1), initial_state="0" * 14)
    both = result.expectation([on_sites(14, "Z", [1]), on_sites(14, "Y", [1])])
    np.testing.assert_allclose(both, [np.cos(2), -np.sin(2)], atol=1e-9)


@pytest.mark.parametrize("kind", [Statevector, DensityMatrix])
def test_subsystems_keep_their_sizes(kind):
    start = kind(Statevector(np.eye(9)[4], dims=(3, 3)))
    hamiltonian = random_hermitian(9, seed=0)
    for run in (Sweep([hamiltonian], 1),), (Track(hamiltonian, []), ConstantSpeed(1)):
        assert evolve(*run, initial_state=start).final_state.dims() == (3, 3)


@pytest.mark.parametrize("method", ["taylor", "ode"])
def test_a_rate_that_depends_on_time(method):
    jumps = [(LOWER, lambda t: np.exp(-((t / 5) ** 2)) ** 2)]
    result = evolve(Sweep([("Z", 0)], 10), initial_state=1, jump_operators=jumps, method=method)
    area = 5 * (np.pi / 8) ** 0.5 * erf(8**0.5)
    assert result.fidelity_with(1) == pytest.approx(np.exp(-area), abs=1e-9)
    assert result.fidelity_with(1) == pytest.approx(0.04358, abs=1e-5)


@pytest.mark.parametrize("method", ["taylor", "ode"])
def test_a_short_burst_of_decay(method):
    jumps = [(LOWER, lambda t: 5.0 * (70 <= t < 70.3)), (LOWER, 0.01)]
    result = evolve(Sweep([("Z", 0)], 100), initial_state=1, jump_operators=jumps, method=method)
    assert result.fidelity_with(1) == pytest.approx(np.exp(-2.5), abs=1e-9)


def test_the_mean_of_a_lowering_operator():
    lower, start = qutip.destroy(20), qutip.coherent(20, 2j)
    result = evolve(Sweep([0 * qutip.num(20)], 8), initial_state=start, jump_operators=[lower - 2])
    assert result.expectation(lower) == pytest.approx(1.96337 + 0.03663j, abs=1e-5)


def test_the_fidelity_of_a_degenerate_level():
    sweep = Sweep.annealing(-on_sites(3, "X", [1, 1, 1]), -on_sites(3, "ZZ", [1, 1]), 1)
    result = evolve(sweep)
    one_kink = result.final_state.probabilities()[[1, 3, 4, 6]].sum()
    assert [result.level_fidelity(n) for n in (2, 5)] == pytest.approx([one_kink] * 2)
    assert result.level_fidelity(0) == pytest.approx(result.fidelity)
    assert result.success_probability == pytest.approx(result.fidelity)
    track = evolve(TRACK, ConstantSpeed(1))
    assert track.level_fidelity(1) == pytest.approx(1 - track.fidelity)


def test_results_cannot_be_changed():
    result = evolve(SWEEP, num_points=3)
    result.final_state.data[:] = 0
    assert result.final_state.is_valid()
    for array in result.states, result.times, result.fidelities:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("dim, is_open", [(3, False), (3, True), (70, False), (9, True)])
def test_a_batch_equals_its_samples(dim, is_open):
    first, second, third = (random_hermitian(dim, seed=k).data / dim**0.5 for k in range(3))
    terms = [first, (second, [a, 1, a**2]), (third, (-((t - a) ** 2)).exp())]
    rng = np.random.default_rng(0)
    values = {a: rng.normal(size=11), T: [0, *rng.uniform(1, 3, 10)]}
    batch = Sweep(terms, T, time=t).assign_parameters(values)
    options = {"num_points": 4, "jump_operators": [0.3 * (first + 1j * third)] if is_open else []}
    result = evolve(batch, **options)
    for n in 0, 3, 10:
        single = evolve(batch[n], **options)
        np.testing.assert_allclose(result.states[n], single.states, atol=2e-9)
        np.testing.assert_allclose(result.fidelities[n], single.fidelities, atol=2e-9)
        assert result.level_fidelity(1)[n] == pytest.approx(single.level_fidelity(1), abs=1e-8)


def test_a_batch_of_several_parts_and_workers():
    heights = np.linspace(0, 9, 1100)
    batch = Sweep([("X", a * t), ("I", a)], 1, time=t).assign_parameters({a: heights})
    expected = np.transpose(
        np.exp(-1j * heights) * [np.cos(heights / 2), -1j * np.sin(heights / 2)]
    )
    np.testing.assert_allclose(evolve(batch, initial_state=0).final_state, expected, atol=1e-9)
    with joblib.parallel_config("threading"):
        shared = evolve(batch, initial_state=0, observables=["Z"], n_jobs=2)
    np.testing.assert_allclose(shared.final_state, expected, atol=1e-9)
    np.testing.assert_allclose(shared.expectation_values[:, 0, 0], np.cos(heights), atol=1e-9)


def test_lists_and_batches_on_dask():
    from distributed import Client

    systems = [SWEEP, Sweep.annealing("XI", "ZZ", 1) + "IX"]
    batch = Sweep.annealing("X", "Z", T).assign_parameters({T: [1, 2, 3]})
    options = {"processes": False, "dashboard_address": None, "n_workers": 1}
    with Client(**options), joblib.parallel_config("dask"):
        results, shared = evolve(systems, n_jobs=2), evolve(batch, n_jobs=2)
    for result, system in zip(results, systems, strict=True):
        np.testing.assert_array_equal(result.states, evolve(system).states)
    np.testing.assert_allclose(shared.fidelity, evolve(batch).fidelity, atol=1e-9)


def test_a_run_within_a_symmetry_sector(monkeypatch):
    rng = np.random.default_rng(0)
    bonds = rng.normal(size=9)
    ising = Sweep.annealing(-on_sites(10, "X", np.ones(10)), on_sites(10, "ZZ", bonds), 3)
    hopping = on_sites(10, "XX", bonds) + on_sites(10, "YY", bonds)
    chain = Sweep([hopping, (on_sites(10, "Z", rng.normal(size=10)), [0, 1])], 3)
    found = []
    search = model._find_sector
    monkeypatch.setattr(
        model, "_find_sector", lambda *args: found.append(search(*args)) or found[-1]
    )
    runs = [(ising, "+" * 10), (chain, 0b11)]
    within = [evolve(system, initial_state=start, num_points=3).states for system, start in runs]
    assert [sector.dim for sector in found] == [512, 45]
    monkeypatch.setattr(model, "_find_sector", lambda *args: None)
    for (system, start), found_states in zip(runs, within, strict=True):
        whole = evolve(system, initial_state=start, num_points=3).states
        np.testing.assert_allclose(found_states, whole, atol=1e-9)


class Depolarizing(Equation):
    """A new equation needs only this class, and its entry in the table."""

    name = "depolarizing"
    keywords = ("depolarization",)

    def __init__(self, dim, depolarization):
        super().__init__(dim)
        self.rate = depolarization

    def derivative(self, hamiltonian):
        def slope(time, rho):
            H = hamiltonian.matrices(time)
            return -1j * (H @ rho - rho @ H) + self.rate * (np.eye(self.dim) / self.dim - rho)

        return slope


def test_a_new_equation_needs_no_change_to_any_method():
    EQUATIONS.append(Depolarizing)
    try:
        result = evolve(Sweep(["X"], 2), initial_state="0", depolarization=0.3)
        track = evolve(TRACK, ConstantSpeed(2), depolarization=0.3)
    finally:
        EQUATIONS.remove(Depolarizing)
    assert (result.equation, result.method) == ("depolarizing", "ode")
    assert result.expectation("Z") == pytest.approx(np.exp(-0.6) * np.cos(4), abs=1e-9)
    closed = evolve(TRACK, ConstantSpeed(2)).fidelity
    assert track.fidelity == pytest.approx(0.5 + np.exp(-1.8) * (closed - 0.5), abs=1e-9)


def test_a_mixed_start_without_jumps():
    start, unitary = np.diag([0.7, 0.3]), expm(-2j * np.array([[0, 1], [1, 0]]))
    for method in "taylor", "ode":
        final = evolve(Sweep(["X"], 2), initial_state=start, method=method).final_state
        np.testing.assert_allclose(final.data, unitary @ start @ unitary.conj().T, atol=1e-9)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"times": [2, 1]}, "ascending"),
        ({"times": [7]}, "from 0 to 6"),
        ({"times": [1], "num_points": 3}, "not both"),
        ({"observables": ["ZZ"]}, r"observables\[0\] must have 2 levels"),
        ({"method": "exact"}, "does not apply: it is for"),
        ({"num_trajectories": 10}, r"^[^.]*num_trajectories[^.]*needs jump_operators\.$"),
        ({"num_trajectories": 10, "num_levels": 2}, "No one method reads"),
        ({"method": "euler"}, "method must be one of"),
        ({"n_jobs": 2}, "n_jobs is for"),
        ({"seed": 0, "method": "taylor"}, "seed"),
        ({"atol": 1e-3}, "reads the keyword 'atol'"),
        ({"timing": ConstantSpeed(1)}, "timing is for tracks"),
        ({"initial_state": 2}, "initial_state must be at most 1"),
        ({"jump_operators": [(LOWER, np.cos)]}, "never negative"),
        ({"jump_operators": [(LOWER, a)]}, "cannot hold parameters"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evolve(SWEEP, **options)
