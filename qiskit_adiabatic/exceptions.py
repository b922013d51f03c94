"""The warnings that the package issues, so that each kind can be filtered or made an error.

>>> import warnings
>>> with warnings.catch_warnings():
...     warnings.simplefilter("error", AdiabaticWarning)
"""

import sys
import warnings
from pathlib import Path

_PACKAGE_FOLDER = Path(__file__).parent


class AdiabaticWarning(UserWarning):
    """The base of every warning that the package issues."""


class AccuracyWarning(AdiabaticWarning):
    """A result is less accurate than was asked for. The result carries its error."""


class TruncationWarning(AdiabaticWarning):
    """A rank, basis, box or grid that you fixed leaves out part of the state."""


class SamplingWarning(AdiabaticWarning):
    """The samples are too few, or too poorly mixed, for what was asked of them."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the nearest caller outside the package.

    Args:
        message: What is wrong, and its remedy.
        category: The class of the warning.
    """
    frame = sys._getframe()
    level = 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE_FOLDER):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
