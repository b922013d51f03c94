"""The one place that imports matplotlib, so that the package works without it."""

from typing import Any


def pyplot() -> Any:
    """Return ``matplotlib.pyplot``, or name the extra that provides it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Figures need the 'visualization' extra: pip install 'qiskit-adiabatic[visualization]'"
        ) from error
    return plt


def axes(ax: Any, **options: Any) -> Any:
    """Return ``ax``, or the axes of a new figure if it is None."""
    return pyplot().figure(layout="constrained").add_subplot(**options) if ax is None else ax


def literal(text: object) -> str:
    """Return a user's text so that it is drawn as written."""
    escaped = str(text).replace("$", r"\$")  # Matplotlib takes "$" for mathematics.
    # A legend skips a label that starts with "_", unless an invisible space comes first.
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped
