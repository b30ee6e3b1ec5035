"""Read a YAML file of settings strictly: plain data only, no repeated key, no unknown key."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ..errors import LdtsaError, listing, redact

Model = TypeVar("Model", bound=BaseModel)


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


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        # PyYAML lets the last of two equal keys win, which hides a mistake.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        # YAML 1.1 reads the time 12:00:00 as 43200, and the account 0123 as 83.
        return node.value if re.search(r":|^[-+]?0\d", node.value) else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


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
