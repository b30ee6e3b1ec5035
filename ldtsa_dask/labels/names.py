"""Class names as people type them: which spellings are one class, and which may be slips."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping

from ..errors import LdtsaError

#: Keys of the names that label rasters and maps give to pixels without a class.
NO_CLASS = frozenset({"", "unclassified", "unlabelled", "unlabeled", "undefined", "background", "nodata"})
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_STRAY = " .,;:!?*_'\"`‘’“”„«»。、"
#: A hyphen or full stop beside a digit is part of a number or range, as in "1.2" and "5-10".
_JOINTS = re.compile(r"(?<=\D)[\s_]+|[\s_]+(?=\D)|(?<=\D)[-‐–.,]+(?=\D)")
#: A name is taken for a slip only if another that is nearly the same has this many times its rows.
_RARE = 4
_SHORTEST_WORD = 4


def tidy(text: object) -> str:
    """Text without stray spaces or invisible characters, and with accents in one form."""
    visible = _INVISIBLE.sub("", str(text))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def name_key(name: str) -> str:
    """What two spellings of one class have in common.

    >>> {name_key(name) for name in ("Bare soil", "bare_soil", "bare-soil.", " 'BARE  SOIL' ")}
    {'baresoil'}
    """
    plain = unicodedata.normalize("NFKC", tidy(name)).casefold()
    printable = "".join(filter(str.isprintable, plain))
    return _JOINTS.sub("", printable.strip(_STRAY))


def column_key(name: object) -> str:
    """What two spellings of one heading have in common."""
    return re.sub(r"[\W_]+", "", name_key(str(name)))


def is_code(name: str) -> bool:
    """Whether a name is only a whole number, as that of a class without a name is."""
    return re.fullmatch("0|-?[1-9][0-9]{0,17}", name) is not None


def without_number(name: str) -> str:
    """A name without the serial number at its end, as in "asphalt 2"."""
    return re.sub(r"[\s_.#-]*\(?\d+\)?$", "", name)


def require_no_slips(rows: Mapping[str, float]) -> None:
    """Refuse names that may be one class spelt in two ways, given the number of rows that have each."""
    for one, other in _likely_slips(rows):
        raise LdtsaError(
            f"The class names {one!r} and {other!r} are nearly the same. If they are one class, correct the "
            "spelling. If they are two, give each a code in a column called class_id."
        )


def _likely_slips(rows: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    names = {name_key(name): name for name in rows if not name.isupper()}  # capitals are species codes
    plain: dict[str, str] = {}
    for key, name in names.items():
        letters = "".join(c for c in unicodedata.normalize("NFD", key) if not "\u0300" <= c <= "\u036f")
        singular = letters.removesuffix("s") if len(letters) > 3 else letters
        if plain.setdefault(singular, name) != name:
            yield plain[singular], name
    # Names that are one edit apart are equal once a letter is taken from one of them or from both.
    shortened: dict[str, list[str]] = {}
    for key, name in names.items():
        for form in _with_a_letter_less(name) | {key}:
            for other in shortened.setdefault(form, []):
                rare, common = sorted((name, other), key=rows.__getitem__)
                if _RARE * rows[rare] <= rows[common] and _is_slip(rare, common, rows[rare]):
                    yield common, rare
            shortened[form].append(name)


def _with_a_letter_less(name: str) -> set[str]:
    """Keys of a name that lacks one letter of a word, but not its first: rape and grape are two crops."""
    forms = set()
    for word in re.finditer(rf"[A-Za-zÀ-ɏΑ-ӿ]{{{_SHORTEST_WORD},}}", name[:100]):
        for place in range(word.start() + 1, word.end()):
            forms.add(name_key(name[:place] + name[place + 1 :]))
    return forms


def _is_slip(rare: str, common: str, rows: float) -> bool:
    one = name_key(rare)
    other = name_key(common)
    if min(len(one), len(other)) < _SHORTEST_WORD:
        return False
    if len(one) != len(other) or sorted(one) == sorted(other):
        return rows <= 2
    return rows == 1  # another letter often makes another word, as in beech and beach
