"""Neural networks and scikit-learn estimators made of rotations."""

from .classifier import AdiabaticClassifier
from .datasets import make_circle, make_interval, paper_track
from .model import Verification
from .qnn import AdjointQNN
from .regressor import AdiabaticRegressor

__all__ = [
    "AdiabaticClassifier",
    "AdiabaticRegressor",
    "AdjointQNN",
    "Verification",
    "make_circle",
    "make_interval",
    "paper_track",
]
