"""Every entry of the reference gives its arguments, its result and an example, and the example prints what it shows.

Docstrings are in Google's style. `Examples:` holds doctests, which may assume `import budgetdoe as bd` and run in an
empty folder that holds a copy of `models`. A method or a property needs no example if that of its class uses it.
`docs/build_site.py` says which names the reference shows.
"""

import dataclasses
import doctest
import inspect
import re
import shutil
from pathlib import Path

import pytest
from build_site import members, packages, public

import budgetdoe

ROOT = Path(__file__).parents[1]
ENTRIES = {f"{title}.{name}": entry for title, package in packages(budgetdoe, "bd") for name, entry in public(package)}


def section(text, title):
    """What is indented under a heading."""
    match = re.search(rf"^{title}:\n((?:(?: +.*)?(?:\n|$))*)", text, re.MULTILINE)
    return match[1] if match else ""


def described(text, title):
    return set(re.findall(r"^    \**(\w+):", section(text, title), re.MULTILINE))


def arguments(function):
    return [name for name in inspect.signature(function).parameters if name not in {"self", "cls"} and name[0] != "_"]


def examples(text):
    return doctest.DocTestParser().get_examples(section(text, "Examples"))


def shows(text, pattern):
    """Whether the docstring's example holds `pattern`, and has some output to compare."""
    steps = examples(text)
    return any(step.want for step in steps) and any(re.search(pattern, step.source) for step in steps)


def own_text(entry):
    return inspect.cleandoc(entry.__doc__ or "")


def function_faults(function):
    text = own_text(function)
    if not text:
        yield "has no docstring"
    if mismatch := set(arguments(function)) ^ described(text, "Args"):
        yield f"Args differ from the signature in {sorted(mismatch)}"
    if inspect.signature(function).return_annotation not in (None, "None") and not section(text, "Returns").strip():
        yield "lacks Returns"


def class_faults(owner):
    """A class that users make gives `Args`. One that they are handed gives `Attributes`, or has only members."""
    text = own_text(owner)
    if section(text, "Args"):
        if mismatch := set(arguments(owner)) ^ described(text, "Args"):
            yield f"Args differ from the signature in {sorted(mismatch)}"
    elif dataclasses.is_dataclass(owner) or issubclass(owner, tuple):
        if not section(text, "Attributes") and arguments(owner):
            yield "lacks Args or Attributes"
        if unknown := described(text, "Attributes") - {*arguments(owner), *dir(owner)}:
            yield f"has no attributes {sorted(unknown)}"
    elif inspect.isfunction(owner.__init__) and arguments(owner.__init__) and not section(text, "Attributes"):
        yield "lacks Args or Attributes"
    if not shows(text, ""):
        yield "lacks Examples with an output"
    for name in members(owner):
        member = getattr(owner, name)
        if callable(member):
            yield from (f"{name}: {fault}" for fault in function_faults(member))
        elif not own_text(member):
            yield f"{name}: has no docstring"
        if not any(shows(where, rf"\.{name}\b") for where in (own_text(member), text)):
            yield f"{name}: no example with an output uses it"


def faults(entry):
    if inspect.isclass(entry):
        return list(class_faults(entry))
    found = list(function_faults(entry))
    if not shows(own_text(entry), rf"\b{entry.__name__}\b"):
        found.append("lacks Examples that call it and show an output")
    return found


def test_the_check_finds_what_a_docstring_lacks():
    def double(value, times=2) -> int:
        """Double a value.

        Args:
            value: A number.

        Examples:
            >>> 2 + 2
            4
        """

    assert faults(double) == [
        "Args differ from the signature in ['times']",
        "lacks Returns",
        "lacks Examples that call it and show an output",
    ]


@pytest.mark.parametrize("name", ENTRIES)
def test_entry_gives_arguments_result_and_example(name):
    if found := faults(ENTRIES[name]):
        pytest.fail("\n".join(found), pytrace=False)


@pytest.mark.parametrize("name", ENTRIES)
def test_examples_print_what_they_show(name, tmp_path, monkeypatch):
    entry = ENTRIES[name]
    monkeypatch.chdir(tmp_path)
    parts = [entry, *(getattr(entry, member) for member in members(entry))] if inspect.isclass(entry) else [entry]
    if any("models/" in own_text(part) for part in parts):
        shutil.copytree(ROOT / "models", "models")
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    for part in parts:
        test = doctest.DocTestParser().get_doctest(own_text(part), {"bd": budgetdoe}, name, None, None)
        runner.run(test, out=report.append)
    if report:
        pytest.fail("".join(report), pytrace=False)
