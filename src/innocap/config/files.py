"""Find a settings file, read it, override its keys and validate it."""

import difflib
import tomllib
import typing
from collections.abc import Iterable, Mapping
from importlib import metadata, resources
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from innocap.errors import InputError

_LARGEST_FILE = 1_000_000


class Section(BaseModel):
    """A table of a settings file: frozen, with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)


Model = TypeVar("Model", bound=Section)


def locate(source: str | PathLike[str], kind: str, group: str) -> Path:
    """The file at a path, or the one of that name in the packages of an entry-point group."""
    if Path(source).is_file():
        return Path(source)
    shipped = {
        file.stem: file
        for entry in metadata.entry_points(group=group)
        for file in Path(str(resources.files(entry.module))).glob("*.toml")
    }
    if str(source) not in shipped:
        raise InputError(
            f"{kind} {str(source)!r} is neither a file nor a shipped name; "
            f"shipped: {', '.join(sorted(shipped))}"
        )
    return shipped[str(source)]


def read(path: Path) -> dict[str, Any]:
    """A TOML file as a flat mapping of dotted, lower-case keys."""
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is over 1 MB, which is too large for a settings file")
    try:
        return flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write each setting as key = value, with a "
            'decimal point, and with quotes around text and units, as in "10 kHz"'
        ) from None


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted, lower-case keys. An empty table stays, as a key of its own."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = prefix + key.lower()
        nested = isinstance(value, Mapping) and value
        inner = flatten(value, f"{name}.") if nested else {name: value}
        if twice := inner.keys() & flat.keys():
            raise InputError(f"{min(twice)} is given twice; remove one")
        flat |= inner
    return flat


def parse_overrides(settings: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as a mapping. A value is TOML, or else plain text such as 10kHz."""
    overrides: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"the setting {setting!r} has no value; write KEY=VALUE")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        overrides[key.strip().replace('"', "")] = value
    return overrides


def validate(model: type[Model], flat: Mapping[str, Any], where: str) -> Model:
    """Build a model from dotted keys. Later keys win, and a key set to None counts as absent."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        if value is None:
            continue
        *tables, name = key.split(".")
        node = tree
        for table in tables:
            node = node.setdefault(table, {})
            if not isinstance(node, dict):
                raise InputError(f"{where}: {key}: {table} holds a value, so it is not a table")
        node[name] = dict(value) if isinstance(value, Mapping) else value
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        # A misspelt key also leaves its right spelling missing; one message covers both.
        problems = error.errors()
        problems = [p for p in problems if p["type"] == "extra_forbidden"] or problems
        lines = dict.fromkeys(_explain(model, tree, problem) for problem in problems)
        raise InputError(f"{where}: {'; '.join(lines)}") from None


def keys(model: type[BaseModel], prefix: str = "") -> list[str]:
    """Every dotted key that a model takes."""
    found = []
    for name, field in model.model_fields.items():
        found.append(prefix + name)
        kinds = [field.annotation]
        for kind in kinds:
            kinds += typing.get_args(kind)
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                found += keys(kind, f"{prefix}{name}.")
    return list(dict.fromkeys(found))


def suggest(key: str, known: list[str]) -> str:
    """What to say of a key that is refused, given the keys that exist."""
    table, _, name = key.rpartition(".")
    if key in known:
        return f"{key} belongs to another kind of {table}; remove it, or change {table}.kind"
    moved = [other for other in known if other.rpartition(".")[2] == name]
    close = difflib.get_close_matches(key, known, 1, 0.8) or moved
    if close := close or difflib.get_close_matches(key, known, 1):
        return f"unknown key {key}; did you mean {close[0]}?"
    beside = [other for other in known if other.rpartition(".")[0] == table] or known
    return f"unknown key {key}; known keys: {', '.join(beside)}"


def _explain(model: type[BaseModel], tree: dict[str, Any], problem: ErrorDetails) -> str:
    # Pydantic's location also names union members, which are not keys of the file.
    path, node = [], tree
    for part in problem["loc"]:
        if isinstance(node, dict) and (part in node or part == problem["loc"][-1]):
            path.append(str(part))
            node = node.get(str(part), {})
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return suggest(key, keys(model))
    if problem["type"] == "missing":
        return f"{key} is missing; add it"
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
        return f"{key}: {message}" if key else message
    return f"{key} = {problem['input']!r}: {problem['msg'].replace('Input should', 'must')}"
