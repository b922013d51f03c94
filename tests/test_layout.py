"""The rules of docs/maintainers.md that import-linter cannot see."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import qiskit_adiabatic

PACKAGE = Path(qiskit_adiabatic.__file__).parent
SOURCES = {path.relative_to(PACKAGE): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
OUTSIDE_KERNELS = {path: text for path, text in SOURCES.items() if "_kernels" not in path.parts}


def test_no_folder_has_many_more_than_a_dozen_modules():
    sizes = Counter(path.parent for path in OUTSIDE_KERNELS if not path.name.startswith("__"))
    assert {folder: size for folder, size in sizes.items() if size > 13} == {}


def test_no_two_classes_share_a_name():
    nodes = [node for text in SOURCES.values() for node in ast.walk(ast.parse(text))]
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_vector_width_stays_in_the_kernels():
    pattern = re.compile(r"\b((?<!ZERO )WIDTH|NATIVE|aligned_zeros|_kernels\.lanes|llvmlite)\b")
    assert [str(path) for path, text in OUTSIDE_KERNELS.items() if pattern.search(text)] == []


def test_thermal_fits_do_not_load_the_libraries_of_learning():
    script = (
        "import sys; from qiskit_adiabatic.thermal import Particle, fit_qvi; "
        "print({'sklearn', 'qiskit_aer', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_no_property_takes_a_lock_that_a_fork_could_inherit():
    pattern = re.compile(r"from functools import .*cached_property")
    assert [str(path) for path, text in SOURCES.items() if pattern.search(text)] == []
