"""The scikit-learn classifier and regressor, and how they are trained."""
