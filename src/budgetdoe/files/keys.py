"""TOML tables as calls: the keys are a constructor's arguments, and every error says where it arose."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from budgetdoe.columns.quantities import parse
from budgetdoe.errors import InputError
from budgetdoe.inputs import unknown

Readers = Mapping[str, Callable[[Any], Any]]


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put `place` before the message of any input error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        # A file can put any value anywhere, such as a table where a constructor expects a number.
        raise InputError(f"{place}: a value is of the wrong kind ({error}). Check it against the manual.") from error


def expect(value: Any, kind: type | tuple[type, ...], description: str) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"found {value!r:.60}. Give {description}.")
    return value


def check_keys(given: Collection[str], known: Collection[str], required: Collection[str] = ()) -> None:
    for key in given:
        if key not in known:
            raise unknown("key", key, known)
    for key in required:
        if key not in given:
            raise InputError(f"the key {key!r} is missing. Add it.")


def numeric(value: Any) -> Any:
    """`value` with text such as "1.3B" turned into numbers, at any depth. Other text, such as a name, stays."""
    if isinstance(value, dict):
        return {key: numeric(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(numeric, value))
    if not isinstance(value, str) or (found := parse(value)) is None:
        return value
    return int(found) if found.is_integer() and abs(found) < 1e9 else found


def read_arguments(
    function: Callable[..., Any], given: object, readers: Readers, skip: Collection[str] = ()
) -> dict[str, Any]:
    """`given` as arguments of `function` apart from `skip`. A key with no reader is read by its annotation."""
    parameters = {name: value for name, value in inspect.signature(function).parameters.items() if name not in skip}
    required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    table = expect(given, dict, "a table of keys and values")
    check_keys(table, parameters, required)
    arguments = {}
    for key, value in table.items():
        with within(key):
            arguments[key] = readers[key](value) if key in readers else _plain(value, str(parameters[key].annotation))
    return arguments


def construct(function: Callable[..., Any], given: object, readers: Readers | None = None) -> Any:
    arguments = read_arguments(function, given, readers or {})
    spread = inspect.getfullargspec(function).varargs
    return function(*(arguments.pop(spread) if spread else ()), **arguments)


def _plain(value: Any, annotation: str) -> Any:
    if annotation.startswith("bool"):
        return expect(value, bool, "true or false")
    if isinstance(value, bool):
        raise InputError(f"found {str(value).lower()}. Give a number or a name.")
    if annotation.startswith(("str", "Sequence[str]", "Literal")):
        for item in value if isinstance(value, list) and "Sequence" in annotation else [value]:
            expect(item, str, "text in quotes")
        return value
    return value if annotation == "Terms" else numeric(value)
