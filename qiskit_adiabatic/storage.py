"""Save fitted models and thermal states, without pickle.

A file is a NumPy ``.npz`` archive. Its ``header`` is UTF-8 JSON with the keys ``format``,
``version``, ``kind`` and ``record``. In the record, ``{"$array": name}`` stands for the archive's
array of that name, and ``{"$objects": list}`` for an array of Python strings or numbers.
"""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from .learning import AdiabaticClassifier, AdiabaticRegressor
from .thermal import CircuitThermalState, ThermalState

_FORMAT, _VERSION = "qiskit-adiabatic", 1
_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (AdiabaticClassifier, AdiabaticRegressor, ThermalState, CircuitThermalState)
}


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted estimator or a thermal state to exactly this path.

    The file is replaced whole or not at all. An estimator's ``callback``, ``primitive`` and
    ``pass_manager``, and a ``random_state`` that is a generator, are code and load as None.
    """
    if type(model) not in _KINDS.values():
        raise TypeError(f"model must be one of {', '.join(_KINDS)}, got {type(model).__name__}.")
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"model holds a {type(value).__name__}, which cannot be saved.")
        if value.dtype == object:
            return {"$objects": value.tolist()}
        arrays[name := f"array{len(arrays)}"] = value
        return {"$array": name}

    header = {"format": _FORMAT, "version": _VERSION, "kind": type(model).__name__}
    text = json.dumps(header | {"record": model._to_record()}, default=encode)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike) -> Any:
    """Return what :func:`save` wrote. Loading runs no code from the file.

    Raises:
        ValueError: If the file is damaged, foreign, or from a newer version of the package.
    """
    with open(path, "rb") as file:
        try:
            archive = np.load(file, allow_pickle=False)
            text = archive["header"].tobytes()
            header = json.loads(text)
            if header["format"] != _FORMAT:
                raise ValueError(f"its format is {header['format']!r}")

            def decode(item: dict) -> Any:
                if "$objects" in item:
                    return np.array(item["$objects"], object)
                return archive[item["$array"]] if "$array" in item else item

            if header["version"] <= _VERSION:
                record = json.loads(text, object_hook=decode)["record"]
                return _KINDS[header["kind"]]._from_record(record)
        except Exception as error:  # Damage can surface as almost any error of zipfile or NumPy.
            raise ValueError(f"{path} is damaged, or was not written by {_FORMAT}.") from error
    raise ValueError(
        f"{path} has format version {header['version']}, but this release reads up to {_VERSION}. "
        f"Upgrade {_FORMAT}."
    )
