"""The errors that users are meant to read, and how messages name things."""

import re
from collections.abc import Iterable

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"((?:://|/vsi)[^\s?'\"]*)\?[^\s'\"]*")


class LdtsaError(ValueError):
    """Bad input. The message says what was found, what was expected and what to do."""


class ReadError(OSError):
    """A file could not be read. The message names the file and the cause."""


def redact(text: object) -> str:
    """The text without the passwords and signed queries of any URL in it."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", str(text)))


def listing(items: Iterable[object], most: int = 8) -> str:
    """A comma-separated list that stays short enough for a one-line message."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
