"""`AdjointSamplerQNN.forward` plus `backward` on 200 samples, beside `SamplerQNN`.

The circuit is `zz_feature_map` and then `real_amplitudes`. `SamplerQNN` runs on Qiskit's
`StatevectorSampler` and on Aer's sampler, at 1,024 shots, and is timed on four samples and
extrapolated. The difference is from `Statevector`'s probabilities and their parameter shifts.
"""

from functools import partial

import numpy as np
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.neural_networks import SamplerQNN

from qiskit_adiabatic import AdjointSamplerQNN
from tests.learning.networks.test_sampler_qnn import exact, parity

from .harness import best_time, compare


def problem(qubits, outputs):
    features, ansatz = zz_feature_map(qubits, reps=1), real_amplitudes(qubits)
    settings = {
        "circuit": features.compose(ansatz),
        "input_params": features.parameters,
        "weight_params": ansatz.parameters,
    }
    if outputs == "parity":
        settings |= {"interpret": parity, "output_shape": 2}
    rng = np.random.default_rng(0)
    return settings, rng.uniform(-1, 1, (200, qubits)), rng.normal(size=ansatz.num_parameters)


def both(qnn, x, w):
    return qnn.forward(x, w), qnn.backward(x, w)[1]


def ours(*case):
    settings, x, w = problem(*case)
    return partial(both, AdjointSamplerQNN(**settings), x, w)


def run():
    for case in (2, "parity"), (6, "parity"), (4, "every outcome"):
        settings, x, w = problem(*case)
        peers = {
            name: best_time(partial(both, SamplerQNN(**settings, sampler=sampler), x[:4], w), 0.2)
            * 50
            for name, sampler in [("Statevector", StatevectorSampler()), ("Aer", SamplerV2())]
        }
        bound = settings["circuit"].assign_parameters(
            dict(zip(settings["input_params"], x[0], strict=True))
        )
        labels = [settings.get("interpret", int)(k) for k in range(2 ** case[0])]
        pairs = zip(ours(*case)(), exact(bound, w, labels), strict=True)
        error = max(abs(got[0] - expected).max() for got, expected in pairs)
        yield compare("{} qubits, {}".format(*case), ours, case, peers, Difference=f"{error:.0e}")
