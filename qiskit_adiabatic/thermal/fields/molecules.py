"""Two published force fields, to learn from and to compare with."""

import csv
from importlib.resources import files

from ... import _checks
from .field import ForceField


def example_force_field(molecule: str) -> ForceField:
    """Return a published quartic force field, in cm⁻¹, as tabulated for arXiv:2403.12518.

    Args:
        molecule: ``"water"``, from Chemical Physics 54, 365 (1981) and 300, 41 (2004); or
            ``"acetonitrile"``, from Begue, Carbonniere and Pouchan (2005), in the twelve modes of
            Avila and Carrington (2011).

    Returns:
        The force field.

    >>> example_force_field("acetonitrile")
    ForceField(num_modes=12, num_terms=299, degree=4)
    """
    _checks.choice(molecule, "molecule", ("water", "acetonitrile"))
    lines = (files(__package__) / "data" / f"{molecule}.csv").read_text().splitlines()
    frequencies, terms = [], {}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        if row["kind"] == "frequency":
            frequencies.append(float(row["value"]))
        else:
            terms[tuple(map(int, row["modes"].split()))] = float(row["value"])
    return ForceField(frequencies, terms)
