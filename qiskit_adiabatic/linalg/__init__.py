"""Linear operators, Lanczos, the eigensolver, symmetry sectors and the rule for degeneracy."""

from .degeneracy import DegeneracyError, tie
from .eigensolver import Levels, LevelSolver, lowest_levels
from .matrix_free import MatrixFree
from .sectors import Sector
from .symmetry import Symmetries

__all__ = [
    "DegeneracyError",
    "LevelSolver",
    "Levels",
    "MatrixFree",
    "Sector",
    "Symmetries",
    "lowest_levels",
    "tie",
]
