"""`fit_qvi` on force fields, at the default tolerance of 3e-6. The peer is SciPy's `eigsh` in the
smallest plain basis of products that is as accurate, with the building of its matrix. No such basis
holds acetonitrile, whose 84 levels took tensor trains an hour (arXiv:1605.08422). "Error" is the
largest distance from a fit at a tolerance of 6e-7, or 1e-8 where there is a peer. The last row fits
200 random confining fields, which may be resonant, degenerate, displaced and in any units, to
tolerances from 1e-8 to 1e-3, and compares them with dense diagonalisation.
"""

from functools import partial, reduce

import numpy as np
from scipy.sparse.linalg import eigsh

from qiskit_adiabatic.thermal import ForceField, fit_qvi
from tests.thermal.fields.molecules import acetonitrile, water
from tests.thermal.fields.random_fields import plain_hamiltonian, trial

from .harness import best_time, compare

# The field, the number of levels, and the width of the peer's Hermite functions.
CASES = {
    "Water, 6 levels": (water, 6, 1.0),
    "φ⁴ on 4 sites, 6 levels": (lambda: ForceField.phi4(4, 1, 12), 6, 0.68),
    "φ⁴ on 6 sites, 6 levels": (lambda: ForceField.phi4(6, 1, 12), 6, None),
    "Free field on 64 sites, 100 levels": (lambda: ForceField.phi4(64, 1, 0), 100, None),
    "Acetonitrile, 7 levels": (acetonitrile, 7, None),
    "Acetonitrile, 84 levels": (acetonitrile, 84, None),
}


def prepare(case, tolerance=None):
    make, count, _ = CASES[case]
    field = make()
    return lambda: fit_qvi(field, 0, num_states=count, tolerance=tolerance, progress=False)


def plain_levels(field, count, size, width):
    total = reduce(np.add.outer, [np.arange(size)] * field.num_modes).ravel()
    kept = np.flatnonzero(total < size + 2)
    matrix = plain_hamiltonian(field, size, width)[kept][:, kept]
    return np.sort(eigsh(matrix, count + 2, which="SA", tol=1e-8)[0])[:count]


def run():
    for case, (make, count, width) in CASES.items():
        state = prepare(case)()
        exact = prepare(case, 1e-8 if width else 6e-7)().energies
        peers = {}
        for size in range(6, 20) if width else ():
            peer = partial(plain_levels, make(), count, size, width)
            if abs(peer() - exact).max() <= state.level_errors.max():
                peers = {"eigsh": best_time(peer, 0.3)}
                break
        columns = {
            "Error": f"{abs(state.energies - exact).max():.1g}",
            "Claimed": f"{state.level_errors.max():.1g}",
            "Products": f"{len(state.products):,}",
        }
        yield compare(case, prepare, (case,), peers, **columns)
    ratios = np.concatenate([trial(seed) for seed in range(2000, 2200)])
    summary = f"{np.sum(ratios > 1)} over their claim; at most {ratios.max():.2f} of it"
    yield {"Case": f"{len(ratios):,} levels of random fields", "Error": summary}
