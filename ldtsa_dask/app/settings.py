"""Read a YAML file of settings strictly: plain data only, no repeated key, no unknown key, bounded size."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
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

#: Limits on a file, which hold with its aliases written out too. They fit a list of 100,000 short URLs.
MAX_BYTES = 8 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 20
_TOO_DEEP = f"nests values over {MAX_DEPTH} deep"
_LONGEST_SHOWN = 60
_SYNTAX_REMEDIES = {
    r"\b(alias|tag|handle)\b": "put text that starts with * or ! in quotes",
    r"cannot start any token|\btab\b": "indent with spaces, not tabs, and leave out any ``` lines",
    "mapping values are not allowed": "check the indentation, and that a plain space follows each colon",
}
#: libyaml, where PyYAML was built with it, is ten times as fast.
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Settings(BaseModel):
    """A group of settings. An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)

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
            shown = str(word).partition(":")[0][:_LONGEST_SHOWN]
            near = difflib.get_close_matches(shown.lower(), known, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"Expected one of: {listing(sorted(known), 40)}."
            if shown != str(word):
                shown += ":..."
            raise LdtsaError(f"unknown {what} {shown!r}. {hint}")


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


class _Loader(_SafeLoader):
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
        text = self.construct_scalar(node)
        return text if node.style else _Unquoted(text)


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)


@dataclass
class _Extent:
    """The size of a YAML node with its aliases written out."""

    values: int = 1
    characters: int = 0
    depth: int = 0

    def include(self, member: _Extent) -> None:
        self.values += member.values
        self.characters += member.characters
        self.depth = max(self.depth, member.depth + 1)


def _exceeded_limit(text: bytes) -> str | None:
    """The limit that a document passes, if any. It is found from the parser's events, with nothing built."""
    anchored: dict[str | None, _Extent] = {}
    open_nodes: list[tuple[str | None, _Extent]] = []
    total = _Extent(values=0)
    for event in yaml.parse(text, _SafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, extent = open_nodes.pop()
            anchored[anchor] = extent
        elif isinstance(event, yaml.CollectionStartEvent):
            # An alias inside the node that it names nests without end.
            anchored[event.anchor] = _Extent(depth=MAX_DEPTH + 1)
            open_nodes.append((event.anchor, _Extent()))
            total.values += 1
            if len(open_nodes) > MAX_DEPTH:
                return _TOO_DEEP
            continue
        elif isinstance(event, yaml.ScalarEvent):
            extent = _Extent(characters=len(event.value))
            anchored[event.anchor] = extent
            total.include(extent)
        elif isinstance(event, yaml.AliasEvent):
            extent = anchored.get(event.anchor, _Extent())  # loading reports an undefined one
            total.include(extent)
        else:
            continue
        if open_nodes:
            open_nodes[-1][1].include(extent)
        if len(open_nodes) + extent.depth > MAX_DEPTH:
            return _TOO_DEEP
        if total.values > MAX_VALUES:
            return f"holds over {MAX_VALUES:,} values, with its aliases written out"
        if total.characters > MAX_BYTES:
            return f"holds over {MAX_BYTES >> 20} MiB of text, with its aliases written out"
    return None


def read_bytes(path: str | os.PathLike) -> bytes:
    """The content of a file of settings, which may be a pipe."""
    with open(path, "rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise _past_limit(path, f"is over {MAX_BYTES >> 20} MiB")
    return text


def _past_limit(path: str | os.PathLike, finding: str) -> LdtsaError:
    return LdtsaError(
        f"{path} {finding}, which is the limit for a recipe or cluster config. Check that it is the right "
        "file, and name many scenes by their folder or a glob."
    )


def read(path: str | os.PathLike) -> dict[str, Any]:
    """The keys and values in a YAML file. Messages name the file, and never repeat a secret value."""
    text = read_bytes(path)
    try:
        exceeded = _exceeded_limit(text)
        given = None if exceeded else yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and can meet its own limit first
            raise _past_limit(path, _TOO_DEEP) from None
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise LdtsaError(f"{path}{line}: not plain YAML: {_syntax_problem(error)}.") from None
    except (yaml.YAMLError, ValueError):
        raise LdtsaError(f"{path} cannot be read as YAML text in UTF-8 or UTF-16.") from None
    if exceeded:
        raise _past_limit(path, exceeded)
    if isinstance(given, dict):
        return given
    found = "has no keys"
    if given is None:
        found = "is empty"
    elif isinstance(given, list):
        found = "holds a list"
    raise LdtsaError(f"{path} {found}; expected lines of `key: value`.")


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    """What is wrong, with its usual cause. The error's own text quotes a line that may hold a password."""
    problem = re.sub(r"(alias|tag|handle) '.*", r"\1", error.problem or "")
    for sign, remedy in _SYNTAX_REMEDIES.items():
        if re.search(sign, f"{error.context} {problem}"):
            return f"{problem}; {remedy}"
    return problem


def validate(given: Mapping[str, Any], model_type: type[Model], origin: object) -> Model:
    """Values as settings of a type. Messages name their `origin` and the key, but no value."""
    try:
        return model_type.model_validate(given)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem) for problem in error.errors()[:20])
        raise LdtsaError(redact(f"{origin}: {' '.join(list(problems)[:3])}")) from None


def validate_one_of(
    given: Mapping[str, Any], key: str, types: Mapping[str, type[Model]], origin: object
) -> Model:
    """Values as settings of the type that their `key` names."""
    if given.get(key) is None:
        raise LdtsaError(f"{origin}: {key!r} is required.")
    name = str(given[key])
    try:
        require_known([name], types, key)
    except LdtsaError as error:
        raise LdtsaError(f"{origin}: {error}") from None
    return validate(given, types[name], origin)


def _describe(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{place!r} is required."
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "expected lines of `key: value`"
    if not message.endswith((".", "?")):
        message += "."
    return f"{place}: {message}" if place else message
