"""Thermal density matrices, after "Inferring the quantum density matrix with machine learning"."""

from .bases import FourierBasis, HermiteBasis
from .circuit_qvi import fit_circuit_qvi
from .circuit_state import CircuitThermalState
from .entropy import relative_entropy
from .flows import TanhFlow
from .gibbs import gibbs_state
from .lattice import LatticeFit, fit_lattice_gap
from .particle import Particle
from .paths import Paths
from .qml import fit_qml
from .qvi import fit_qvi
from .sampler import sample_paths
from .state import ThermalState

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
