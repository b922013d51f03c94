"""Settings shared by the tests, the docstring examples and the examples in the manual."""

import matplotlib
from hypothesis import settings

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
