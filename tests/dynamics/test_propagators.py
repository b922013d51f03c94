"""Propagators against QuTiP, and inside circuits."""

import numpy as np
import pytest
import qutip
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, SuperOp, random_hermitian

from qiskit_adiabatic import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic import evolve, propagator
from qiskit_adiabatic.dynamics import problems
from qiskit_adiabatic.dynamics.equations import Equation
from qiskit_adiabatic.dynamics.systems.terms import Term


@pytest.mark.parametrize("dim, is_open", [(3, False), (70, False), (3, True), (9, True)])
def test_against_qutip(dim, is_open):
    static, drive = (qutip.Qobj(random_hermitian(dim, seed=k).data / dim**0.5) for k in (0, 1))
    terms, jumps = [static, [drive, lambda t: np.cos(t)]], [0.3 * qutip.destroy(dim)] * is_open
    options = {"method": "vern9", "atol": 1e-12, "rtol": 1e-12}
    expected = qutip.propagator(terms, 2, c_ops=jumps, options=options).full()
    found = propagator(Sweep(terms, 2), jump_operators=jumps)
    np.testing.assert_allclose(found.data, expected, atol=1e-8)


@pytest.mark.parametrize("jumps", [[], [0.2 * np.kron(np.eye(2), [[0, 1], [0, 0]])]])
def test_it_goes_into_a_circuit_even_at_a_loose_tolerance(jumps):
    sweep = Sweep([("XI", np.cos), ("ZY", [0, 2]), "IZ"], 5)
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.append(propagator(sweep, jump_operators=jumps, tolerance=1e-3), [0, 1])
    expected = evolve(sweep, initial_state="0+", jump_operators=jumps).final_state
    np.testing.assert_allclose(DensityMatrix(circuit), DensityMatrix(expected), atol=1e-3)


def test_a_batch_gives_a_list():
    height = Parameter("height")
    batch = Sweep(["Z", ("X", [0, height])], 1).assign_parameters({height: [1, 2]})
    for n, channel in enumerate(propagator(batch, jump_operators=["Y"])):
        assert isinstance(channel, SuperOp)
        assert channel == propagator(batch[n], jump_operators=["Y"])


def test_a_huge_matrix_is_refused():
    with pytest.raises(ValueError, match="limit of 4,096"):
        propagator(Sweep(["Z" * 7], 1), jump_operators=["X" * 7])


class Lossy(Equation):
    name, keywords, is_mixed = "lossy", ("loss",), False

    def __init__(self, dim, loss):
        super().__init__(dim)
        self.loss = loss

    def terms(self, hamiltonian):
        return [*hamiltonian.terms, Term(np.diag([0, -1j]), self.constant(hamiltonian, self.loss))]


@pytest.mark.parametrize("method", ["taylor", "ode"])
@pytest.mark.parametrize("loss", [1, 1e-7, 0])
def test_an_equations_own_loss_of_norm_is_kept(monkeypatch, loss, method):
    monkeypatch.setattr(problems, "EQUATIONS", [Lossy])
    found = propagator(Sweep(["Z"], 1), loss=loss, method=method)
    np.testing.assert_allclose(found.data, np.diag(np.exp([-1j, 1j - loss])), rtol=0, atol=2e-9)
