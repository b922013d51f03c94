"""Settings shared by the tests, the docstring examples and the examples in the manual."""

import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

plt.switch_backend("agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    """Close a test's figures, since matplotlib warns once many are open."""
    yield
    plt.close("all")
