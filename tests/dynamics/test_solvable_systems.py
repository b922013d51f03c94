"""One suite of systems with known answers, which every method must pass or refuse by name.

A new entry in ``METHODS`` is tested here without further ado.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
from qiskit.circuit import Parameter
from qiskit.quantum_info import Operator
from scipy.linalg import expm
from scipy.special import erf

from qiskit_adiabatic.dynamics import (
    ConstantSpeed,
    Counterdiabatic,
    SmoothRamp,
    Track,
    evolve,
    propagator,
    value_and_gradient,
)
from qiskit_adiabatic.dynamics import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic.dynamics.methods import METHODS

X, Y, Z = (Operator.from_label(label).data for label in "XYZ")
LOWER = np.array([[0, 1], [0, 0]])
SPIN_X = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 2**0.5
SPIN_Z = np.diag([1.0, 0, -1])
a, b, t = Parameter("a"), Parameter("b"), Parameter("t")
VALUES = np.array([0.7, 1.3])


@dataclass
class Solvable:
    """A system in a and b, the keywords of its run, and its final state as a function of them."""

    system: object
    final: Callable
    methods: tuple  # those that must not refuse
    options: dict = field(default_factory=dict)

    def mean(self, values):
        state = self.final(*values)
        rho = np.outer(state, state.conj()) if state.ndim == 1 else state
        return np.trace(rho @ self.observable).real

    @property
    def observable(self):
        return X + 2 * Y + 3 * Z if self.system.dim == 2 else SPIN_X + SPIN_Z


def rabi(a, b):
    return expm(-2.5j * b * Z) @ expm(-5j * ((1 - b / 2) * Z + a * X))[:, 0]


def gaussian(a, b):
    area = a * np.pi**0.5 / 2 * (erf(4 - b) + erf(b + 1))
    return expm(-1j * area * SPIN_X)[:, 0]


def decay(a, b):
    coherence = np.exp(-0.35 * b - 1j * a * b) / 2
    upper = np.exp(-0.3 * b) / 2
    return np.array([[1 - upper, coherence], [coherence.conjugate(), upper]])


def turned(hamiltonian, axis, angle, duration):
    return expm(-0.5j * angle * axis) @ expm(-1j * (duration * hamiltonian - angle * axis / 2))


def qubit_track(a, b):
    first = expm(-0.5j * a * Y)
    return (turned(first @ -Z @ first.conj().T, X, b, 2 * b) @ turned(-Z, Y, a, 2 * a))[:, 0]


def counterdiabatic(a, b):
    return np.exp(0.5j * a * b) * expm(-0.5j * a * b * SPIN_X)[:, 2]


def idle_ramp(a, b):
    return expm(2j * (a + b) * Z) @ np.ones(2) / 2**0.5


def dephased_track(a, b):
    coherence = np.exp((4j - 0.4) * (a + b)) / 2
    return np.array([[0.5, coherence], [coherence.conjugate(), 0.5]])


GENERAL = ("taylor", "ode")
drive = a * (1j * b * t).exp()
ALONG_Z = Track("-Z", [("Z", a), ("Z", b)])
SYSTEMS = {
    "rabi": Solvable(
        Sweep(["Z", (LOWER.T, drive), (LOWER, drive.conjugate())], 5, time=t),
        rabi,
        GENERAL,
        {"initial_state": 0},
    ),
    "gaussian": Solvable(
        Sweep([(SPIN_X, a * (-((t - b) ** 2)).exp())], 5, start=-1, time=t),
        gaussian,
        GENERAL,
        {"initial_state": 0},
    ),
    "decay": Solvable(
        Sweep([("Z", [0, a])], b),
        decay,
        GENERAL,
        {"initial_state": "+", "jump_operators": [0.1**0.5 * Z, (LOWER, [0, 0.6])]},
    ),
    "qubit track": Solvable(
        Track("-Z", [("Y", a), ("X", b)]),
        qubit_track,
        ("exact", *GENERAL),
        {"timing": ConstantSpeed(2)},
    ),
    "counterdiabatic spin": Solvable(
        Track(SPIN_Z, [(SPIN_X, a * b)]),
        counterdiabatic,
        ("exact", *GENERAL),
        {"timing": Counterdiabatic(0.5), "initial_state": 2},
    ),
    "idle ramp": Solvable(
        ALONG_Z, idle_ramp, ("magnus", *GENERAL), {"timing": SmoothRamp(2), "initial_state": "+"}
    ),
    "dephased track": Solvable(
        ALONG_Z,
        dephased_track,
        GENERAL,
        {"timing": ConstantSpeed(2), "initial_state": "+", "jump_operators": [0.1**0.5 * Z]},
    ),
}
every_system = pytest.mark.parametrize("name", SYSTEMS)
every_method = pytest.mark.parametrize("method", ["auto", *(method.name for method in METHODS)])


def unless_refused(call, method, needed):
    try:
        return call()
    except ValueError as error:
        assert (
            f"{method!r} does not apply" in str(error)
            or "does not apply" in str(error)
            and method == "auto"
        )
        assert not needed
        return None


@every_system
@every_method
def test_final_states(name, method):
    case = SYSTEMS[name]
    system = case.system.assign_parameters(VALUES)
    result = unless_refused(
        lambda: evolve(system, method=method, **case.options), method, method in case.methods
    )
    if result is not None:
        assert method in ("auto", result.method)
        np.testing.assert_allclose(result.final_state.data, case.final(*VALUES), atol=2e-9)


@every_system
@every_method
def test_batches_and_observables(name, method):
    case, rows = SYSTEMS[name], VALUES + np.array([[0, 0], [0.3, -0.4], [-0.2, 0.5]])
    options = {"method": method, "observables": [case.observable], "num_points": 3, **case.options}
    batch = case.system.assign_parameters(rows)
    result = unless_refused(lambda: evolve(batch, **options), method, method in case.methods)
    if result is not None:
        expected = [case.mean(row) for row in rows]
        np.testing.assert_allclose(result.expectation_values[:, 0, -1], expected, atol=1e-8)


@every_system
@every_method
def test_gradients(name, method):
    case = SYSTEMS[name]
    found = unless_refused(
        lambda: value_and_gradient(
            case.system, case.observable, VALUES, method=method, **case.options
        ),
        method,
        method == case.methods[0] and "timing" not in case.options,
    )
    if found is not None:
        slopes = [(case.mean(VALUES + h) - case.mean(VALUES - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
        assert found[0] == pytest.approx(case.mean(VALUES), abs=1e-8)
        np.testing.assert_allclose(found[1], slopes, atol=1e-6)


@every_system
@every_method
def test_propagators(name, method):
    case = SYSTEMS[name]
    system, options = case.system.assign_parameters(VALUES), dict(case.options)
    start = evolve(system, **options, num_points=2).states[0]
    options.pop("initial_state", None)
    found = unless_refused(
        lambda: propagator(system, method=method, **options), method, method in case.methods
    )
    if found is not None:
        final = (found.data @ start.ravel(order="F")).reshape(start.shape, order="F")
        np.testing.assert_allclose(final, case.final(*VALUES), atol=1e-8)
