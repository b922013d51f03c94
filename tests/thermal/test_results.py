import dataclasses

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp
from scipy.linalg import expm

from qiskit_adiabatic.thermal import Particle, fit_qvi

PAIR = SparsePauliOp(["ZZ", "XI", "IY"], [1, 0.7, 0.2])


def test_replacing_the_temperature_cannot_keep_the_old_weights():
    with pytest.raises(ValueError, match=r"state\.at\(2"):
        dataclasses.replace(fit_qvi(PAIR, 1), temperature=2)


@pytest.mark.parametrize("temperature", [0.1, 1, 30])
def test_another_temperature_needs_no_new_fit(temperature):
    state = fit_qvi(PAIR, 1).at(temperature)
    weights = expm(-PAIR.to_matrix() / temperature)
    np.testing.assert_allclose(state.density_matrix(), weights / weights.trace(), atol=1e-12)
    assert state.log_partition_function == pytest.approx(np.log(weights.trace().real))


def test_a_truncated_state_cools_but_refuses_to_grow_hot():
    state = fit_qvi(Particle(lambda x: x * x / 2), 1)
    cold = state.at(0.25)
    assert cold.free_energy == pytest.approx(0.25 * np.log(2 * np.sinh(2)), abs=1e-10)
    assert cold.missing_weight < 1e-30 and state.at(0).probabilities[0] == 1
    with pytest.raises(ValueError, match="kept levels leave out"):
        state.at(10)


def test_every_public_attribute_of_a_result_can_be_read():
    for state in fit_qvi(PAIR, 1), fit_qvi(Particle(lambda x: x**4), 1):
        assert all(hasattr(state, name) for name in dir(state))
