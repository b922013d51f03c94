"""Thermal density matrices, after "Inferring the quantum density matrix with machine learning"."""

from .circuits.fit import fit_circuit_qvi
from .circuits.state import CircuitThermalState
from .entropy import relative_entropy
from .operators.gibbs import gibbs_state
from .particles.bases import FourierBasis, HermiteBasis
from .particles.flows import TanhFlow
from .particles.particle import Particle
from .paths.lattice import LatticeFit, fit_lattice_gap
from .paths.qml import fit_qml
from .paths.sampler import sample_paths
from .paths.samples import Paths
from .qvi import fit_qvi
from .results import ThermalState

__all__ = [
    "CircuitThermalState",
    "FourierBasis",
    "HermiteBasis",
    "LatticeFit",
    "Particle",
    "Paths",
    "TanhFlow",
    "ThermalState",
    "fit_circuit_qvi",
    "fit_lattice_gap",
    "fit_qml",
    "fit_qvi",
    "gibbs_state",
    "relative_entropy",
    "sample_paths",
]
