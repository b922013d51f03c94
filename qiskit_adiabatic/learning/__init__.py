"""Neural networks and scikit-learn estimators made of rotations."""

from .datasets import make_circle, make_interval, paper_track
from .estimators.classifier import AdiabaticClassifier
from .estimators.regressor import AdiabaticRegressor
from .estimators.training import TrainingWarning
from .estimators.verification import Verification
from .networks.adjoint import AdjointQNN
from .networks.evolution import EvolutionQNN
from .networks.sampler import AdjointSamplerQNN

__all__ = [
    "AdiabaticClassifier",
    "AdiabaticRegressor",
    "AdjointQNN",
    "AdjointSamplerQNN",
    "EvolutionQNN",
    "TrainingWarning",
    "Verification",
    "make_circle",
    "make_interval",
    "paper_track",
]
