"""One legend for several sources of labels, whose classes are joined by name or else by code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import LdtsaError, listing
from ..io.storage import file_name
from .base import Labels
from .names import NO_CLASS, name_key, require_no_slips


class Join(NamedTuple):
    """How the classes of several sources go together.

    Attributes
    ----------
    names, colours : by joint code, for the classes that have them.
    recodes : for each source, the joint code of each named class. Bare codes stay as they are.
    assumed : the sources whose bare codes are taken for codes that names got by alphabet.
    own_codes : whether every joint code is a file's own.
    """

    names: dict[int, str]
    colours: dict[int, str]
    recodes: list[dict[int, int]]
    assumed: tuple[int, ...]
    own_codes: bool


def title_of(sources: Sequence[Labels], n: int) -> str:
    """What messages call one of several sources."""
    return file_name(sources[n].urls[0]) if sources[n].urls else f"source {n + 1}"


def join(sources: Sequence[Labels]) -> Join:
    """A file's own codes come first. Names without one follow by alphabet, and those added to a map's last.

    So the codes of a map stay the same when labels that were suggested from it are added.
    """
    names: dict[int, str] = {}
    recodes: list[dict[int, int]] = [{} for _ in sources]
    renumbered = _add_coded(sources, names, recodes)
    coded = set(names)
    if any(not source.own_codes for source in sources) or renumbered:
        bare = [_bare_codes(source) for source in sources]
        _require_one_numbering(sources, bare, renumbered)
        assumed = _add_uncoded(sources, bare, names, recodes)
    else:
        assumed = ()

    colours: dict[int, str] = {}
    for source, recode in zip(sources, recodes, strict=True):
        earlier = set(colours.values())
        for code, colour in source.colours.items():
            if colour not in earlier:  # two files may each have used red for a class of their own
                colours.setdefault(recode.get(code, code), colour)
    return Join(names, colours, recodes, assumed, coded == set(names) and not renumbered)


def _bare_codes(source: Labels) -> set[int]:
    return source.class_counts().keys() - source.names.keys()


def _add_coded(sources: Sequence[Labels], names: dict[int, str], recodes: list[dict[int, int]]) -> str:
    """Add the classes that have both a name and a code. Says where two files number one differently."""
    renumbered = ""
    for n, source in enumerate(sources):
        if not source.own_codes:
            continue
        known = _codes_by_key(names)
        own_keys = {name_key(name) for name in source.names.values()}
        for code, name in source.names.items():
            key = name_key(name)
            if code == 0 and key in NO_CLASS:  # as in every ENVI class file
                continue
            if code in names and name_key(names[code]) == key:
                joint = code
            elif key in known:
                joint = known[key]
            elif code not in names:
                joint = code
            elif name_key(names[code]) in own_keys:
                joint = max(*names, *source.names) + 1
            else:
                raise LdtsaError(
                    f"Code {code} is {name!r} in {title_of(sources, n)}, but {names[code]!r} in the labels "
                    "before it. Give them one name if they are one class, and two codes if they are not."
                )
            if joint != code:
                renumbered = f"{name!r} is {code} in {title_of(sources, n)}, but {joint} in the other labels"
            names.setdefault(joint, name)
            recodes[n][code] = joint
    return renumbered


def _require_one_numbering(sources: Sequence[Labels], bare: list[set[int]], renumbered: str) -> None:
    for n, source in enumerate(sources):
        if renumbered and bare[n] and not source.from_map:
            raise LdtsaError(
                f"{renumbered}, so it is not clear what the bare codes of {title_of(sources, n)} mean. "
                "Number the classes alike in all files, or give that one class names."
            )


def _add_uncoded(
    sources: Sequence[Labels], bare: list[set[int]], names: dict[int, str], recodes: list[dict[int, int]]
) -> tuple[int, ...]:
    """Add the classes that have only a name. Gives the sources whose codes are assumed to mean those."""
    uncoded = [n for n, source in enumerate(sources) if not source.own_codes]
    _require_no_slips(sources, uncoded, names)
    plain = [n for n in uncoded if not sources[n].from_map]
    rounds = [plain, *([n] for n in uncoded if sources[n].from_map)]
    only_codes = tuple(n for n, source in enumerate(sources) if bare[n] and not source.from_map)
    assumed: tuple[int, ...] = ()
    for batch in filter(None, rounds):
        new = _new_names([sources[n] for n in batch], names)
        # Names beside codes in one column are further classes. Names alone may be what the codes stand for.
        by_alphabet = not names and not any(bare[n] for n in batch)
        taken = set(names).union(*(bare[n] for n in (*batch, *only_codes)))
        names.update(enumerate(new, 1 if by_alphabet else max([0, *taken]) + 1))
        if by_alphabet:
            assumed = only_codes
            _require_known_codes(sources, bare, assumed, names)
        known = _codes_by_key(names)
        for n in batch:
            recodes[n] = {code: known[name_key(name)] for code, name in sources[n].names.items()}
    return assumed


def _codes_by_key(names: dict[int, str]) -> dict[str, int]:
    return {name_key(name): code for code, name in reversed(names.items())}


def _new_names(sources: list[Labels], names: dict[int, str]) -> list[str]:
    """The names that are not yet known, by alphabet, each in its first spelling."""
    known = _codes_by_key(names)
    new: dict[str, str] = {}
    for source in sources:
        for name in source.names.values():
            new.setdefault(name_key(name), name)
    return sorted((name for key, name in new.items() if key not in known), key=str.casefold)


def _require_no_slips(sources: Sequence[Labels], uncoded: list[int], coded: dict[int, str]) -> None:
    """Refuse a name that is nearly one of another source, such as "trees" beside "tree"."""
    spelling = {name_key(name): name for name in coded.values()}
    rows: dict[str, float] = dict.fromkeys(spelling.values(), math.inf)
    for n in uncoded:
        counts = sources[n].class_counts()
        for code, name in sources[n].names.items():
            name = spelling.setdefault(name_key(name), name)
            rows[name] = rows.get(name, 0) + counts.get(code, 0)
    require_no_slips(rows)


def _require_known_codes(
    sources: Sequence[Labels], bare: list[set[int]], assumed: tuple[int, ...], names: dict[int, str]
) -> None:
    for n in assumed:
        if not bare[n] <= names.keys():
            raise unmatched_codes(title_of(sources, n), bare[n], names)


def unmatched_codes(title: str, codes: set[int], names: dict[int, str]) -> LdtsaError:
    pairs = listing((f"{code} = {name}" for code, name in names.items()), 4)
    return LdtsaError(
        f"{title} has only class codes ({listing(sorted(codes), 6)}) and the other labels have only names. "
        f"The codes do not fit the names numbered by alphabet ({pairs}). Give it class names, or give the "
        "others their codes in a column called class_id."
    )
