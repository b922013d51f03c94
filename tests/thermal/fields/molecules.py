from functools import partial

from qiskit_adiabatic.thermal import example_force_field

water = partial(example_force_field, "water")
acetonitrile = partial(example_force_field, "acetonitrile")
