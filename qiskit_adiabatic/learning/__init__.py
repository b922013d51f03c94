"""Neural networks and scikit-learn estimators made of rotations."""
