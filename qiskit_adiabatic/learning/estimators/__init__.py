"""The scikit-learn classifier and regressor, and how they are trained.

``classifier`` and ``regressor`` add their targets and losses to two bases: ``fitting`` has the
settings and ``fit``, and ``fitted`` has all that follows a fit. Below them, ``preparation`` cleans
the data, ``search`` picks a start, a penalty and a depth, and ``training`` finishes the descent on
an ``objective``, or on that of a ``finite_time`` run. The outcome is a ``model``: an ``ansatz``
with weights, which ``verification`` puts to the test.
"""
