"""TOML tables as calls. Pydantic checks each against a constructor's signature, and every error says where it arose."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import GenericAlias
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError, create_model
from pydantic_core import ErrorDetails

from budgetdoe.columns.quantities import parse
from budgetdoe.errors import InputError
from budgetdoe.inputs import unknown

# For a key, or else for an argument's annotation as it is written: the type that pydantic reads the value as.
Kinds = Mapping[str, Any]
Model = TypeVar("Model", bound=BaseModel)

WANTED = {
    "bool_type": "true or false",
    "string_type": "text in quotes",
    "list_type": "a list, or repeat a [[heading]] in double brackets",
    "dict_type": "a table of keys and values",
    "model_type": "a table of keys and values",
}


class Keys(BaseModel):
    """A TOML table with just these keys, whose values are not converted from one kind to another."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True, protected_namespaces=())


def read_by(reader: Callable[[Any], Any]) -> Any:
    """The type of whatever `reader` accepts."""

    def read(given: Any) -> Any:
        with _as_input_errors():
            return reader(given)

    return Annotated[Any, PlainValidator(read)]


def list_of(kind: Any) -> Any:
    return GenericAlias(list, kind)


def numeric(value: Any) -> Any:
    """`value` with text such as "1.3B" turned into numbers, at any depth. Other text, such as a name, stays."""
    if isinstance(value, dict):
        return {key: numeric(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(numeric, value))
    if not isinstance(value, str) or (found := parse(value)) is None:
        return value
    return int(found) if found.is_integer() and abs(found) < 1e9 else found


def _numbers(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError(f"found {str(value).lower()}. Give a number or a name.")
    return numeric(value)


Numbers = Annotated[Any, PlainValidator(_numbers)]
PLAIN: Kinds = {
    "bool": bool,
    "str": str,
    "Sequence[str]": list[str],
    "str | Sequence[str]": str | list[str],
    "Terms": str | list[str | int],
}


def checked(model: type[Model], given: object) -> Model:
    """`given` as a `model`, or an error for its first fault. An unknown key comes before a missing one."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: ("extra_forbidden", "missing", each["type"]).index(each["type"]))
        raise _explained(fault, [field.alias or name for name, field in model.model_fields.items()]) from None


def _explained(fault: ErrorDetails, keys: list[str]) -> InputError:
    place = fault["loc"]
    if fault["type"] == "extra_forbidden":
        return unknown("key", place[0], keys)
    if fault["type"] == "missing":
        return InputError(f"the key {place[0]!r} is missing. Add it.")
    # Pydantic also names the member of a union that it tried.
    steps = [f"entry {step + 1}" if isinstance(step, int) else step for step in place if step not in ("str", "int")]
    if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
        return InputError(": ".join([*steps, str(cause)]))
    wanted = WANTED.get(fault["type"], f"another value ({fault['msg']})")
    return InputError(": ".join([*steps, f"found {fault['input']!r:.60}. Give {wanted}."]))


def read_arguments(
    function: Callable[..., Any],
    given: object,
    kinds: Kinds = PLAIN,
    skip: Collection[str] = (),
    also: Kinds | None = None,
) -> dict[str, Any]:
    """`given` as arguments of `function` apart from `skip`, read in the order of its signature.

    An argument that `kinds` has neither by name nor by annotation is read as numbers. The keys `also` may follow.
    """
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in skip:
            kind = kinds.get(name, kinds.get(str(parameter.annotation).removesuffix(" | None"), Numbers))
            is_spread = parameter.kind is parameter.VAR_POSITIONAL
            default = ... if parameter.default is parameter.empty else None
            fields[name] = (list_of(kind) if is_spread else kind, default)
    fields |= {name: (kind, None) for name, kind in (also or {}).items()}
    arguments = checked(create_model("Arguments", __base__=Keys, **fields), given)
    return {name: value for name, value in arguments if name in arguments.model_fields_set}


def construct(function: Callable[..., Any], given: object, kinds: Kinds = PLAIN) -> Any:
    """Call `function` with the arguments that the table `given` holds."""
    arguments = read_arguments(function, given, kinds)
    spread = inspect.getfullargspec(function).varargs
    return function(*(arguments.pop(spread) if spread else ()), **arguments)


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put `place` before the message of any input error."""
    try:
        with _as_input_errors():
            yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def _as_input_errors() -> Iterator[None]:
    """Where an argument may be an array of any shape, only its constructor finds that it is something else."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"a value is of the wrong kind ({error}). Check it against the manual.") from error
