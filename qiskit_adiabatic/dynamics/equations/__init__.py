"""What to integrate. An equation knows nothing of the methods that solve it.

To add one, subclass :class:`Equation` in a new file and list it in ``EQUATIONS``.
"""

from .base import Equation
from .davies import Davies
from .lindblad import Lindblad
from .perturbed import Perturbed
from .schrodinger import Schrodinger

# ``evolve`` takes the first equation that reads all the keywords that the user gave.
EQUATIONS: list[type[Equation]] = [
    Schrodinger,
    Lindblad,
    Davies,
    Perturbed,
]

__all__ = ["EQUATIONS", "Davies", "Equation", "Lindblad", "Perturbed", "Schrodinger"]
