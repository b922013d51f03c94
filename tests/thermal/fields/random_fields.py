"""Random force fields of a few modes, and their levels from a plain product basis."""

from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from qiskit_adiabatic.thermal import ForceField, fit_qvi


def random_field(seed):
    """Return a confining field that may be resonant, degenerate, displaced and in any units."""
    rng = np.random.default_rng(seed)
    num_modes = rng.integers(1, 4)
    frequencies = rng.choice([1, 1, 2, rng.uniform(0.5, 3)], num_modes).astype(float)
    strength = 10 ** rng.uniform(-2.5, 0)
    terms = {(): rng.normal(0, 100)}
    for order, size in (1, 0.3), (2, 0.15), (3, 0.4 * strength**0.5), (4, 0.15 * strength):
        if rng.random() < 0.7:
            for term in combinations_with_replacement(range(num_modes), order):
                if rng.random() < 0.6:
                    terms[term] = size * rng.uniform(-1, 1)
    for mode in range(num_modes):
        terms[(mode,) * 4] = strength * rng.uniform(0.7, 1)
    unit = 10 ** rng.uniform(-6, 6)
    return ForceField(unit * frequencies, {term: unit * value for term, value in terms.items()})


def product_matrix(terms, num_modes, size, width=1.0, phase=1):
    """Return a polynomial's matrix in the lowest levels of oscillators. A phase of i gives p."""
    raising = phase * sparse.diags_array(np.sqrt(np.arange(1, size + 12) / 2), offsets=-1).tocsr()
    coordinate = width * (raising + raising.conj().T)
    total = 0
    for term, value in terms.items():
        powers = [sparse.linalg.matrix_power(coordinate, term.count(m)) for m in range(num_modes)]
        total += value * reduce(sparse.kron, [each.tocsr()[:size, :size] for each in powers])
    return total


def plain_hamiltonian(field, size, width=1.0):
    squares = {(mode, mode): value / 2 for mode, value in enumerate(field.frequencies)}
    kinetic = product_matrix(squares, field.num_modes, size, 1 / width, 1j).real
    potential = [
        product_matrix(each, field.num_modes, size, width) for each in (squares, field.terms)
    ]
    return (kinetic + sum(potential)).tocsr()


def plain_levels(field, count):
    """Return the lowest levels, and how far a smaller basis moves them."""
    quartic = field.terms[0, 0, 0, 0] / field.frequencies[0]
    width = (1 + 12 * quartic) ** -0.2
    results = []
    for size in {1: (150, 120), 2: (34, 29), 3: (17, 15)}[field.num_modes]:
        total = reduce(np.add.outer, [np.arange(size)] * field.num_modes).ravel()
        kept = np.flatnonzero(total < size)
        matrix = plain_hamiltonian(field, size, width)[kept][:, kept].toarray()
        results.append(np.linalg.eigvalsh(matrix)[:count])
    return results[0], 3 * abs(results[0] - results[1])


def trial(seed):
    """Return each level's error over the claimed one, after the oracle's own is taken off."""
    rng = np.random.default_rng(seed + 10**6)
    field, count = random_field(seed), int(rng.integers(1, 25))
    state = fit_qvi(field, 0, num_states=count, tolerance=10 ** rng.uniform(-8, -3))
    levels, doubt = plain_levels(field, count)
    return (abs(state.energies - levels) - doubt) / state.level_errors
