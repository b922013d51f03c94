"""Draw the README's picture: `python docs/overview.py`."""

from pathlib import Path

import matplotlib.pyplot as plt

from qiskit_adiabatic import AdiabaticClassifier, TimeDependentHamiltonian, optimize_schedule
from qiskit_adiabatic import visualization as plots
from qiskit_adiabatic.annealing import ising, transverse_field
from qiskit_adiabatic.learning import make_circle
from qiskit_adiabatic.thermal import Particle, fit_qvi

if __name__ == "__main__":
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")

    problem = ising([0.5, 0, 0, 0], {(0, 1): -1, (1, 2): -1, (2, 3): -1})
    sweep = TimeDependentHamiltonian.annealing(transverse_field(4), problem, duration=12)
    plots.plot_schedule(optimize_schedule(sweep, num_knots=12), ax=left)
    left.set_title("Design a schedule")

    X, y = make_circle(200, seed=0)
    plots.plot_decision_regions(AdiabaticClassifier(random_state=0).fit(X, y), X, y, ax=middle)
    middle.set_title("Learn with rotations")

    well = Particle(lambda x: x**4 / 16 - x**2 / 2 - x)
    plots.plot_eigenstates(fit_qvi(well, temperature=1), well, num_states=6, ax=right)
    right.set_title("Infer a thermal state")

    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
