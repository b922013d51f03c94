"""The value and gradient of an anneal's final energy, against dynamiqs.

A transverse field is swept over a time of 10 into an all-to-all Ising model, whose couplings are
normal with variance 1/n. The parameters are s at evenly spaced knots. In the open run every qubit
also dephases and decays. Each solver gets the loosest tolerance at which the value and every slope
are within 1e-7 of a tight run of ours; the Error column shows that both get there. dynamiqs is
jitted and warm, and is told where the knots are. Our times include building the operators' tables.
The Runs column divides our time by that of `evolve` on the same sweep, with the same tolerance.
"""

from functools import partial

import numpy as np
from qiskit.circuit import ParameterVector

from qiskit_adiabatic import TimeDependentHamiltonian, evolve, value_and_gradient

from .bench_annealing import dynamiqs_operator, problem
from .harness import best_time, compare

ACCURACY = 1e-7
DURATION = 10
TOLERANCES = 10.0 ** -np.arange(4, 12)


def knots(count):
    even = np.linspace(0, 1, count + 2)[1:-1]
    return even + 0.05 * np.sin(2 * np.pi * even)


def _sweep(n, kind, count):
    operators, _, start, jumps, _ = problem(n, kind)
    schedule = [0, *ParameterVector("s", count), 1]
    sweep = TimeDependentHamiltonian.annealing(*operators, DURATION, schedule)
    return sweep, operators[1], {"initial_state": start, "jump_operators": jumps}


def ours(n, kind, count, tolerance):
    sweep, energy, options = _sweep(n, kind, count)
    call = partial(value_and_gradient, sweep, energy, knots(count), tolerance=tolerance, **options)
    return lambda: np.append(*call())


def run_alone(n, kind, count, tolerance):
    sweep, energy, options = _sweep(n, kind, count)
    bound = sweep.assign_parameters(knots(count))
    return lambda: evolve(bound, tolerance=tolerance, **options).expectation(energy)


def with_dynamiqs(n, kind, count, method):
    """Return a function of the tolerance, which compiles anew for each."""
    import dynamiqs as dq
    import jax
    import jax.numpy as jnp

    dq.set_precision("double")
    operators, _, start, jumps, _ = problem(n, kind)
    # With jump operators, small dense matrices compile far faster than sparse ones.
    given = [operator.to_matrix() if jumps else operator for operator in [*operators, *jumps]]
    driver, energy, *jumps = map(dynamiqs_operator, given)
    times = jnp.linspace(0, DURATION, count + 2)

    def value(inner, tolerance):
        heights = jnp.concatenate([jnp.zeros(1), inner, jnp.ones(1)])
        s = partial(jnp.interp, xp=times, fp=heights)
        terms = dq.modulated(lambda t: 1 - s(t), driver, discontinuity_ts=times)
        terms += dq.modulated(lambda t: s(t), energy)
        solve = partial(dq.mesolve, terms, jumps) if jumps else partial(dq.sesolve, terms)
        stepper = getattr(dq.method, method)(rtol=tolerance, atol=tolerance / 100, max_steps=4096)
        ends = jnp.array([0, DURATION])
        result = solve(dq.asqarray(start[:, None]), ends, method=stepper, progress_meter=False)
        return dq.expect(energy, result.final_state).real

    def prepare(tolerance):
        jitted = jax.jit(jax.value_and_grad(partial(value, tolerance=tolerance)))
        return lambda: np.append(*jitted(jnp.asarray(knots(count))))

    return prepare


def tuned(prepare, exact, first):
    """Return the loosest accurate tolerance from ``first`` on, its call and its error."""
    for tolerance in TOLERANCES[1.01 * first >= TOLERANCES]:
        call = prepare(tolerance)
        if (error := abs(call() - exact).max()) <= ACCURACY:
            return tolerance, call, error
    raise RuntimeError("No tolerance is accurate enough.")


# dynamiqs compiles for seconds at each tolerance, so its search starts at the answer for 6 qubits.
CASES = [
    (6, "closed", 20, 1e-8),
    (10, "closed", 20, 1e-8),
    (16, "closed", 20, None),
    (4, "open", 20, 1e-8),
    (10, "closed", 1000, None),
    (4, "open", 1000, None),
]


def run():
    for n, kind, count, first in CASES:
        exact = ours(n, kind, count, 1e-10)()
        tolerance, call, error = tuned(
            partial(ours, n, kind, count), exact, 1e-5 if n > 10 else 1e-4
        )
        runs = best_time(call, 0.3) / best_time(run_alone(n, kind, count, tolerance), 0.3)
        peers, errors = {}, f"{error:.0e}"
        if first is not None:
            _, peer, peer_error = tuned(with_dynamiqs(n, kind, count, "Dopri8"), exact, first)
            peers["dynamiqs Dopri8"] = best_time(peer, 0.5)
            errors += f" (peer {peer_error:.0e})"
        case = f"{n} qubits, {kind}, {count:,} knots"
        yield compare(
            case, ours, (n, kind, count, tolerance), peers, Runs=f"{runs:.1f}", Error=errors
        )
