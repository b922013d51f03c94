"""Annealing, closed and open, against QuTiP and dynamiqs.

A transverse field is swept linearly into an all-to-all Ising model, whose couplings are normal
with variance 1/n, over a time of 50. In the open runs every qubit also dephases and decays, and
one more run drives a single qubit with a cosine. Two runs are given as matrices and driven by a
cosine too: a dense random system, and a damped oscillator over a time of 10. Each solver, ours
included, gets the loosest of its tolerances at which the final state is within 1e-7 of a tight
QuTiP run, and each peer its fastest method. Our times include building the operators' tables; the
peers' leave out building their matrices and compiling.
"""

from functools import cache, partial

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from qiskit_adiabatic import TimeDependentHamiltonian, evolve

from .harness import best_time, compare, duration, first_call

ACCURACY = 1e-7
TOLERANCES = 10.0 ** -np.arange(5, 14, 0.5)


def problem(n, kind):
    """Return two operators, their coefficients given a cosine, the start, jumps and duration."""
    rng = np.random.default_rng(0)

    def driven(cos):
        return lambda t: cos(t), 1.0

    if kind == "dense":
        halves = rng.normal(size=(2, n, n, 2)).view(complex)[..., 0] / (2 * n**0.5)
        return [a + a.conj().T for a in halves], driven, np.eye(n)[0] + 0j, [], 50
    if kind == "oscillator":
        a = sparse.diags_array(np.arange(1, n) ** 0.5, offsets=1, format="csr")
        return [a + a.T, a.T @ a], driven, np.eye(n)[0] + 0j, [0.3 * a], 10
    local = partial(SparsePauliOp.from_sparse_list, num_qubits=n)
    pairs = [("ZZ", [i, j], rng.normal() / n**0.5) for i in range(n) for j in range(i)]
    operators = local([("X", [i], -1) for i in range(n)]), local(pairs or [("Z", [0], -1)])
    jumps = [local([("Z", [i], 0.05)]) for i in range(n)]
    jumps += [local([("X", [i], 0.05), ("Y", [i], 0.05j)]) for i in range(n)]

    def coefficients(cos):
        if kind == "driven":
            return lambda t: 0.2 * cos(2 * t), 1.0
        return lambda t: 1 - t / 50, lambda t: t / 50

    start = np.full(2**n, 2 ** (-n / 2) + 0j)
    return operators, coefficients, start, jumps * (kind != "closed"), 50


def as_matrix(operator):
    return operator.to_matrix(sparse=True) if isinstance(operator, SparsePauliOp) else operator


def ours(n, kind, tolerance):
    operators, coefficients, start, jumps, end = problem(n, kind)

    def call():
        if kind in ("closed", "open"):
            sweep = TimeDependentHamiltonian.annealing(*operators, end)
        else:
            sweep = TimeDependentHamiltonian(zip(operators, coefficients(np.cos), strict=True), end)
        options = {"jump_operators": jumps, "tolerance": tolerance}
        return evolve(sweep, initial_state=start, **options).final_state.data

    return call


def with_qutip(n, kind, method, tolerance):
    import math

    import qutip

    operators, coefficients, start, jumps, end = problem(n, kind)
    matrices = [qutip.Qobj(as_matrix(op)) for op in [*operators, *jumps]]
    pairs = zip(matrices, coefficients(math.cos), strict=False)
    terms = [[matrix, f] if callable(f) else matrix for matrix, f in pairs]
    options = {"method": method, "atol": tolerance / 100, "rtol": tolerance, "nsteps": 10**8}
    solver = qutip.MESolver if jumps else qutip.SESolver
    solver = solver(qutip.QobjEvo(terms), *[matrices[2:]] * bool(jumps), options=options)
    return lambda: solver.run(qutip.Qobj(start), [0, end]).final_state.full().squeeze()


def with_dynamiqs(n, kind, method, tolerance):
    import dynamiqs as dq
    import jax.numpy as jnp

    dq.set_precision("double")
    terms, start, jumps, end = _dynamiqs_problem(n, kind)
    method = getattr(dq.method, method)(rtol=tolerance, atol=tolerance / 100, max_steps=10**7)
    solve = partial(dq.mesolve, terms, jumps) if jumps else partial(dq.sesolve, terms)
    options = {"method": method, "progress_meter": False}
    return lambda: np.asarray(solve(start, jnp.array([0, end]), **options).final_state).squeeze()


def dynamiqs_operator(operator):
    import dynamiqs as dq

    if not sparse.issparse(matrix := as_matrix(operator)):
        return dq.asqarray(matrix)
    matrix.eliminate_zeros()
    offsets = np.unique(np.subtract(*matrix.nonzero()[::-1]))
    return dq.sparsedia_from_dict({int(k): matrix.diagonal(k) + 0j for k in offsets})


@cache
def _dynamiqs_problem(n, kind):
    import dynamiqs as dq
    import jax.numpy as jnp

    operators, coefficients, start, jumps, end = problem(n, kind)
    pairs = zip(coefficients(jnp.cos), map(dynamiqs_operator, operators), strict=True)
    first, second = (dq.modulated(f, op) if callable(f) else op for f, op in pairs)
    return first + second, dq.asqarray(start[:, None]), [*map(dynamiqs_operator, jumps)], end


def tuned(prepare, exact, index=0):
    """Return the loosest tolerance from ``index`` on that is accurate enough, and its error."""
    while (error := np.linalg.norm(prepare(TOLERANCES[index])() - exact)) > ACCURACY:
        # Errors fall about in step with the tolerance, which spares most of the slow trials.
        index += max(1, int(np.log10(error / ACCURACY)))
    return TOLERANCES[index], error


# The methods are those that won a trial of all the explicit ones, or came close.
CASES = [
    (4, "closed", ["vern7", "vern9"], ["Dopri8"]),
    (10, "closed", ["vern7", "vern9"], ["Dopri8"]),
    (14, "closed", ["vern9"], ["Dopri8"]),
    (1, "open", ["vern7", "vern9"], ["Dopri8"]),
    (1, "driven", ["vern7", "vern9"], ["Dopri8"]),
    (5, "open", ["dop853", "vern7", "vern9"], ["Dopri8", "Tsit5"]),
    (128, "dense", ["adams", "vern9"], ["Dopri8"]),
    (100, "oscillator", ["vern7"], ["Tsit5"]),
]


def run():
    for n, kind, *methods in CASES:
        exact, peers, errors = with_qutip(n, kind, "vern9", 1e-12)(), {}, {}
        solvers = {"QuTiP": with_qutip, "dynamiqs": with_dynamiqs}
        for (name, solver), choices in zip(solvers.items(), methods, strict=True):
            # Looser tolerances fail on 10 qubits already, and on 14 each trial takes seconds.
            trials, first = [], {"QuTiP": 4, "dynamiqs": 7}[name] if n == 14 else 2
            for method in choices:
                tolerance, error = tuned(partial(solver, n, kind, method), exact, first)
                trials.append((best_time(solver(n, kind, method, tolerance), 0.2), error, method))
            seconds, error, method = min(trials)
            peers[f"{name} {method}"], errors[f"{name} {method}"] = seconds, error
        tolerance, error = tuned(partial(ours, n, kind), exact)
        accuracy = {"Error": f"{error:.0e} (peer {errors[min(peers, key=peers.get)]:.0e})"}
        yield compare(
            f"{n} levels, {kind}" if n > 20 else f"{n} qubit{'s' * (n > 1)}, {kind}",
            ours,
            (n, kind, tolerance),
            peers,
            **accuracy,
        )
    seconds, peak, added = first_call(ours, 20, "closed", ACCURACY)
    memory = f"{peak:.0f} MB (+{added:.0f})"
    row = {"Case": "20 qubits, closed", "First call": duration(seconds), "Peak memory": memory}
    yield row
