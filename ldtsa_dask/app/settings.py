"""Read a YAML file of settings strictly: plain data only, no repeated key, no unknown key."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    WrapValidator,
    model_validator,
)

from ..errors import LdtsaError, listing, redact

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")


class Settings(BaseModel):
    """A group of settings. An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            require_known(given, [field.alias or name for name, field in cls.model_fields.items()], "key")
        return given


def require_known(words: Iterable[object], known: Collection[str], what: str) -> None:
    """Refuse the first word that is not known, and suggest what may have been meant."""
    for word in words:
        if word not in known:
            # `password:secret`, with no space after the colon, is read as one key.
            shown = str(word).partition(":")[0]
            near = difflib.get_close_matches(shown.lower(), known, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"Expected one of: {listing(sorted(known), 40)}."
            raise LdtsaError(f"unknown {what} {shown + ':...' * (shown != str(word))!r}. {hint}")


def expecting(what: str) -> WrapValidator:
    """One message for a setting of several forms, in place of one for each form."""

    def check(given: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(given)
        except ValidationError:
            raise ValueError(f"expected {what}") from None

    return WrapValidator(check)


class _Unquoted(str):
    """Text that may stand for a number or a truth value."""


def _typed(given: Any) -> Any:
    if isinstance(given, dict):
        return {str(key): _typed(value) for key, value in given.items()}
    if isinstance(given, list):
        return [_typed(value) for value in given]
    if not isinstance(given, _Unquoted):
        return given
    if re.fullmatch(r"[-+]?(?!0\d)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", given):
        return int(given) if given.lstrip("+-").isdigit() else float(given)
    return yaml.SafeLoader.bool_values.get(given.lower(), str(given))


#: Arguments that are handed on, so that only their look can tell their type.
Arguments = Annotated[dict[str, Value], BeforeValidator(_typed)]


class _Loader(yaml.SafeLoader):
    """Leaves values as text, for each setting to read as its own type.

    YAML 1.1 would take 12:00:00 for 43200, 0123 for 83, 1.10 for 1.1 and NO for false, which counts as 0.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in kinds if tag.endswith((":null", ":merge"))]
        for first, kinds in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        # PyYAML lets the last of two equal keys win, which hides a mistake.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return (str if node.style else _Unquoted)(self.construct_scalar(node))


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)


def load(path: str | os.PathLike, model_type: type[Model]) -> Model:
    """The settings in a YAML file. Messages name the file and the key, and never repeat a secret value."""
    try:
        given = yaml.load(Path(path).read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        # Its own text would quote the line, which may hold a password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = re.sub(
            r"(alias|tag|handle) '.*", r"\1; put text that starts with * or ! in quotes", error.problem or ""
        )
        raise LdtsaError(f"{path}{line}: not plain YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError):
        raise LdtsaError(f"{path} cannot be read as YAML text in UTF-8 or UTF-16.") from None
    if not isinstance(given, dict):
        found = "is empty" if given is None else "holds a list" if isinstance(given, list) else "has no keys"
        raise LdtsaError(f"{path} {found}; expected lines of `key: value`.")
    try:
        return model_type.model_validate(given)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem) for problem in error.errors())
        raise LdtsaError(redact(f"{path}: {' '.join(list(problems)[:3])}")) from None


def _describe(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{place!r} is required."
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "expected lines of `key: value`"
    return f"{place}: " * bool(place) + message + "." * (message[-1] not in ".?")
