"""Many coupled modes: polynomial force fields of molecules and lattices, and their lowest levels.

``field`` and ``polynomial`` describe the system. ``flow`` fits the harmonic modes in which
``products`` builds a basis, ``selection`` grows that basis, and ``fit`` returns a ``state``.
"""
