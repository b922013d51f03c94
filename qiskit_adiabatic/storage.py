"""Save fitted models and thermal results, without pickle.

A file is a NumPy ``.npz`` archive. Its ``header`` is UTF-8 JSON with the keys ``format``,
``version``, ``kind`` and ``record``. In the record, ``{"$array": name}`` stands for the archive's
array of that name, and ``{"$objects": list}`` for an array of Python strings or numbers.

A class is saved through its method ``_to_record``, and rebuilt by its ``_from_record``.
"""

import json
import os
import pkgutil
import uuid
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_FORMAT = "qiskit-adiabatic"
_VERSION = 2
# The subpackage that exports each class. It is imported only when a file needs it.
_KINDS = {
    "AdiabaticClassifier": "learning",
    "AdiabaticRegressor": "learning",
    "CircuitThermalState": "thermal",
    "FieldState": "thermal",
    "GaussianState": "thermal",
    "LearnedGibbsState": "thermal",
    "MeasuredState": "thermal",
    "Measurements": "thermal",
    "OperatorState": "thermal",
    "ParticleState": "thermal",
    "SampledState": "thermal",
    "LatticeFit": "thermal",
    "Paths": "thermal",
    "ThermalCurve": "thermal",
}
_PERMISSION_BITS = 0o777


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted estimator or a thermal result to a file.

    The file is replaced whole or not at all. An estimator's ``callback``, ``primitive`` and
    ``pass_manager``, and a ``random_state`` that is a generator, are code and load as None.

    Args:
        model: A fitted classifier or regressor, any thermal result, or ``Measurements``.
        path: Exactly where to write; no suffix is added.

    Raises:
        TypeError: If the object is of another kind.
        OSError: If the file cannot be written.

    >>> import tempfile
    >>> from qiskit_adiabatic.thermal import fit_qvi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(fit_qvi("Z", temperature=0), f"{folder}/state.npz")
    ...     load(f"{folder}/state.npz").energy
    -1.0
    """
    kind = type(model).__name__
    if kind not in _KINDS or type(model) is not _class_of(kind):
        raise TypeError(f"model must be one of {', '.join(_KINDS)}, got {kind}.")
    arrays = _encode({"format": _FORMAT, "version": _VERSION, "kind": kind}, model._to_record())
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & _PERMISSION_BITS)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike) -> Any:
    """Read what :func:`save` wrote, in this release or an earlier one. No code in it is run.

    Args:
        path: The file.

    Returns:
        The estimator or thermal result.

    Raises:
        ValueError: If the file is damaged, foreign, or from a newer version of the package.

    >>> import tempfile
    >>> from qiskit_adiabatic.thermal import fit_qvi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(fit_qvi("Z", temperature=1), f"{folder}/state.npz")
    ...     load(f"{folder}/state.npz").gaps
    array([2.])
    """
    with open(path, "rb") as file:
        try:
            header = _decode(file)
            version, kind, record = header["version"], header["kind"], header["record"]
            if version == 1:
                kind, record = _upgrade_from_version_1(kind, record)
            if version <= _VERSION:
                return _class_of(kind)._from_record(record)
        except Exception as error:  # Damage can surface as almost any error of zipfile or NumPy.
            raise ValueError(f"{path} is damaged, or was not written by {_FORMAT}.") from error
    raise ValueError(
        f"{path} has format version {version}, but this release reads up to {_VERSION}. "
        f"Upgrade {_FORMAT}."
    )


def _class_of(kind: str) -> Any:
    """Return the class that a file names."""
    return pkgutil.resolve_name(f"{__package__}.{_KINDS[kind]}:{kind}")


def _encode(header: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """Return the arrays of the archive by name, the header among them."""
    arrays: dict[str, Any] = {}

    def stand_in(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"model holds a {type(value).__name__}, which cannot be saved.")
        if value.dtype == object:
            return {"$objects": value.tolist()}
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"$array": name}

    text = json.dumps(header | {"record": record}, default=stand_in)
    return {"header": np.frombuffer(text.encode(), np.uint8), **arrays}


def _decode(file: BinaryIO) -> dict[str, Any]:
    """Return an archive's header, with the arrays put back into its record."""
    archive = np.load(file, allow_pickle=False)
    # NumPy reads only as much as an array's shape asks for, and so may never reach the checksum.
    if damaged := archive.zip.testzip():
        raise ValueError(f"the checksum of {damaged} is wrong")

    def restore(item: dict) -> Any:
        if "$objects" in item:
            return np.array(item["$objects"], object)
        return archive[item["$array"]] if "$array" in item else item

    header = json.loads(archive["header"].tobytes(), object_hook=restore)
    if header["format"] != _FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    return header


def _upgrade_from_version_1(kind: str, record: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the kind and record for a file in which one class stood for most thermal states."""
    if kind not in ("ThermalState", "CircuitThermalState"):
        return kind, record
    is_absolute = record.pop("absolute")
    if record["basis"] is not None:
        return ("ParticleState" if is_absolute else "SampledState"), record
    del record["basis"], record["hbar"]
    return ("OperatorState" if kind == "ThermalState" else kind), record
