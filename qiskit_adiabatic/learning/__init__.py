"""Neural networks and scikit-learn estimators made of rotations."""

from .classifier import AdiabaticClassifier
from .datasets import PAPER_WEIGHTS, make_circle, make_interval
from .model import Verification
from .qnn import AdjointQNN
from .regressor import AdiabaticRegressor

__all__ = [
    "PAPER_WEIGHTS",
    "AdiabaticClassifier",
    "AdiabaticRegressor",
    "AdjointQNN",
    "Verification",
    "make_circle",
    "make_interval",
]
