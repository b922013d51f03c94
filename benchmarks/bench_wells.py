"""Random potentials against grids, to check the errors that `fit_qvi` claims.

Each potential has several wells, of which some are narrow or lie behind high barriers. It is moved
by up to 10,000 times its own length, its units of length and energy are each changed by up to
1,000 times, and a constant is added. The fit gets only that function, its domain and a temperature.
The grid solves the original in a box that is known to suffice, at two resolutions. "Worst" is the
largest error of any kept level, over the error that the fit claims plus the grid's own; a value
up to 1 means that every claim held. Errors are in the original units, where the spacing of the
levels is about 1.
"""

import numpy as np

from tests.thermal.particles.random_wells import trial

CASES = {
    "line": ("The whole line", 500),
    "interval": ("Between two walls", 100),
    "half line": ("A half line", 100),
    "radius": ("A radius, with a Coulomb pole and a centrifugal barrier", 100),
    "ring": ("A ring", 100),
    "kinks": ("Three steps and kinks", 100),
    "plane": ("A turned double well in a plane", 50),
}


def run():
    for kind, (name, count) in CASES.items():
        excess, claimed, free_energy = np.transpose([trial(kind, seed) for seed in range(count)])
        yield {
            "Domain": name,
            "Potentials": count,
            "Claims that held": np.count_nonzero(excess <= 1),
            "Worst": f"{excess.max():.2f}",
            "Largest claimed error": f"{claimed.max():.0e}",
            "Largest error of F": f"{free_energy.max():.0e}",
        }
