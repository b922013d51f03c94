"""help() on any public call explains every argument and the result, and shows an example."""

import importlib
import inspect
import re

import pytest

PACKAGES = ["", ".algebra", ".annealing", ".circuit", ".learning", ".thermal", ".visualization"]


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("qiskit_adiabatic")


def public_objects():
    for suffix in PACKAGES:
        package = importlib.import_module(f"qiskit_adiabatic{suffix}")
        for value in (getattr(package, name) for name in package.__all__):
            is_class = inspect.isclass(value) and not issubclass(value, BaseException)
            if is_ours(value) and (inspect.isfunction(value) or is_class):
                yield value


def public_methods(kind):
    for name, method in inspect.getmembers(kind, callable):
        if not name.startswith("_") and inspect.isroutine(method) and is_ours(method):
            yield getattr(method, "__func__", method)


OBJECTS = list(dict.fromkeys(public_objects()))
METHODS = list(
    dict.fromkeys(m for each in OBJECTS if inspect.isclass(each) for m in public_methods(each))
)


@pytest.mark.parametrize("call", OBJECTS + METHODS, ids=lambda call: call.__qualname__)
def test_help_is_complete(call):
    text = inspect.getdoc(call) or ""
    if inspect.isclass(call):  # A result's fields may be explained by the class that it extends.
        text += "".join(base.__doc__ or "" for base in call.__mro__ if is_ours(base))
    signature = inspect.signature(call)
    arguments = [name for name in signature.parameters if name != "self" and name != "cls"]
    explained = set(re.findall(r"^\s+\*{0,2}(\w+):", text, re.MULTILINE))
    missing = [name for name in arguments if name not in explained and name[0] != "_"]
    if not inspect.isclass(call) and signature.return_annotation not in (None, "None"):
        says_result = "Returns:" in text or (not arguments and text.startswith("Return"))
        missing += [] if says_result else ["Returns"]
    if call in OBJECTS and ">>>" not in text:
        missing.append("an example")
    assert not missing
