"""What a track's `value_and_gradient` costs, in runs of `evolve` on the same track.

The track turns each qubit about Y and X in turn, with ZZ between neighbours, and every angle is a
parameter. "Run" is `assign_parameters` and `evolve`; "Bound run" is `evolve` alone. The timings
have g = 3, and the dephasing rate is 0.001.
"""

from functools import partial
from itertools import cycle, islice

import numpy as np
from qiskit.circuit import ParameterVector

from qiskit_adiabatic import (
    ConstantSpeed,
    Counterdiabatic,
    Resonant,
    SmoothRamp,
    Track,
    evolve,
    value_and_gradient,
)

from .harness import best_time, duration

SPEED, RAMP = ConstantSpeed(3), SmoothRamp(3)
# The qubits, parameters, samples and timing, and whether there is dephasing.
CASES = [
    *[(1, count, 1, SPEED, False) for count in (20, 1000)],
    *[(1, 20, 1, timing, False) for timing in (RAMP, Resonant(0.99), Counterdiabatic(3))],
    *[(1, count, 1, SPEED, True) for count in (20, 1000)],
    *[(2, count, 1, timing, False) for count in (20, 1000) for timing in (SPEED, RAMP)],
    (2, 20, 1, SPEED, True),
    *[(qubits, 20, 1000, SPEED, False) for qubits in (1, 2)],
    (1, 20, 100, SPEED, True),
    *[(qubits, 20, 1, SPEED, False) for qubits in (4, 6, 8)],
    (6, 20, 1, RAMP, False),
]


def make_track(num_qubits, count):
    layer = [(axis, [q]) for axis in "YX" for q in range(num_qubits)]
    layer += [("ZZ", [q, q + 1]) for q in range(num_qubits - 1)]
    slots = zip(islice(cycle(layer), count), ParameterVector("a", count), strict=True)
    return Track(None, [(axis, angle, qubits) for (axis, qubits), angle in slots])


def run():
    for num_qubits, count, num_samples, timing, is_open in CASES:
        track, label = make_track(num_qubits, count), "Z" * num_qubits
        values = np.random.default_rng(0).uniform(-2, 2, (num_samples, count)).squeeze()
        options = {"jump_operators": [(label, 1e-3)] if is_open else [], "progress": False}

        def one_run(track=track, values=values, timing=timing, options=options):
            return evolve(track.assign_parameters(values), timing, **options)

        calls = (
            partial(value_and_gradient, track, label, values, timing, **options),
            one_run,
            partial(evolve, track.assign_parameters(values), timing, **options),
        )
        gradient, whole, bound = (best_time(call, 0.1) for call in calls)
        yield {
            "Qubits": num_qubits,
            "Parameters": f"{count:,}",
            "Samples": f"{num_samples:,}",
            "Timing": type(timing).__name__ + (", dephasing" if is_open else ""),
            "Value and gradient": duration(gradient),
            "Run": duration(whole),
            "In runs": f"{gradient / whole:.1f}",
            "Bound run": duration(bound),
        }
