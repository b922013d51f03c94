"""Two published force fields, in 1/cm. Their tables name their sources."""

import csv
from pathlib import Path

from qiskit_adiabatic.thermal import ForceField


def read(name):
    lines = (Path(__file__).parent / f"{name}.csv").read_text().splitlines()
    rows = list(csv.DictReader(line for line in lines if not line.startswith("#")))
    frequencies = [float(row["value"]) for row in rows if row["kind"] == "frequency"]
    terms = {
        tuple(map(int, row["modes"].split())): float(row["value"])
        for row in rows
        if row["kind"] == "term"
    }
    return ForceField(frequencies, terms)


def water():
    return read("water")


def acetonitrile():
    return read("acetonitrile")
