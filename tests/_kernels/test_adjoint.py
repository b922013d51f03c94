"""The adjoint kernel against a plain NumPy twin, in each of its layouts."""

import numpy as np
import pytest
from qiskit.quantum_info import random_unitary

from qiskit_adiabatic._kernels.adjoint_runner import AdjointRunner
from qiskit_adiabatic._kernels.adjoint_tables import (
    CommutingOperation,
    DenseOperation,
    PairOperation,
    Readout,
    Turn,
    lay_out,
)


def string_times(state, x, z):
    """Return the Hermitian string Z^z X^x, times −i if that is needed, applied to a state."""
    entries = np.arange(len(state))
    phase = -1j if (x & z).bit_count() % 2 else 1
    return phase * (-1.0) ** np.bitwise_count(entries & z) * state[entries ^ x]


def twin(operations, readout, width, columns):
    state = np.eye(1, 2**width, dtype=complex)[0]
    for operation in operations:
        if isinstance(operation, DenseOperation):
            flips = np.array([x for x, _ in operation.strings])
            firsts = np.flatnonzero(np.arange(len(state)) & flips[-1] == 0)
            state[flips[:, None] ^ firsts] = operation.matrix @ state[flips[:, None] ^ firsts]
            continue
        for axis, column, scale in operation.turns:
            masks = operation.x, axis
            if isinstance(operation, PairOperation):
                x, p, q, _ = operation
                masks = [(x, p), (x, p ^ q), (0, q)][axis]
            half = scale * columns[column] / 2
            state = np.cos(half) * state - 1j * np.sin(half) * string_times(state, *masks)
    if readout.outcomes is not None:
        return np.bincount(readout.outcomes, abs(state) ** 2)
    outputs = np.zeros(readout.num_outputs)
    for (x, z, output, _), weight in zip(readout.terms.tolist(), readout.weights, strict=True):
        sign = -1 if (x & z).bit_count() % 2 else 1  # The terms carry +i.
        outputs[output] += sign * weight * np.vdot(state, string_times(state, x, z)).real
    return outputs


def random_operations(rng, width):
    def mask(x=0, odd=0):
        while (x & (z := int(rng.integers(2**width)))).bit_count() % 2 != odd:
            pass
        return z

    def turns(axes):
        return [Turn(axis, int(rng.integers(4)), rng.normal()) for axis in axes]

    operations = [PairOperation(1 << q, 0, 1 << q, turns([1])) for q in range(width)]
    for count in 2, 8, 3:
        x, y = (int(flips) for flips in rng.integers(1, 2**width, 2))
        a, b = (1 << int(qubit) for qubit in rng.permutation(width)[:2])
        strings = [(0, 0), (a, 0), (b, 0), (a | b, 0)]
        operations += [
            PairOperation(x, mask(x), mask(x, 1), turns([0, 2, 1, 0])),
            CommutingOperation(0, 0, turns([mask() for _ in range(count)])),
            CommutingOperation(y, count % 2, turns([mask(y, count % 2) for _ in range(count)])),
            DenseOperation(strings, [a, b], random_unitary(4, seed=rng).data),
        ]
    return operations


@pytest.mark.parametrize("outcomes", [False, True])
@pytest.mark.parametrize(("width", "samples"), [(2, 19), (5, 9), (10, 2), (17, 2)])
def test_outputs_and_slopes(width, samples, outcomes):
    rng = np.random.default_rng(width)
    operations = random_operations(rng, width)
    terms = np.c_[rng.integers(2**width, size=(6, 2)), [0, 1] * 3, [-1] * 6]
    readout = Readout(2, terms, rng.normal(size=6))
    if outcomes:
        readout = Readout(2, outcomes=rng.permutation(2**width) % 2)
    varying, shared = rng.normal(size=(samples, 2)), rng.normal(size=1)
    cotangents = rng.normal(size=(samples, 2))
    runner = AdjointRunner(*lay_out(operations, readout, width))
    columns, way = np.r_[varying[-1], shared, 1], rng.normal(size=4)
    low, middle, high = (
        twin(operations, readout, width, columns + h * way) for h in (-1e-6, 0, 1e-6)
    )
    out = runner.run(varying, shared, cotangents, True)[-1]
    np.testing.assert_allclose(
        runner.run(varying, shared, cotangents, False)[-1], middle, atol=1e-13
    )
    np.testing.assert_allclose(out[4:], middle, atol=1e-13)
    assert out[:4] @ way == pytest.approx(cotangents[-1] @ (high - low) / 2e-6, abs=2e-8)
