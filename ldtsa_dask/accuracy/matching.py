"""Match the classes of reference labels with those of a map, or refuse a legend that does not fit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..errors import LdtsaError, listing
from ..labels import Labels, open_labels
from ..labels.names import name_key
from ..labels.pixels import Quota
from ..scene.grid import Grid
from ..scene.legend import Legend
from .intervals import Cells, share_interval, wilson

#: The gain in accuracy from pairing codes otherwise that shows them to mean something else. Codes that
#: names got by alphabet agree with a file's own only by luck, so less evidence is enough there.
_GAIN = 0.25
_GAIN_BY_ALPHABET = 0.1
_MOST_LISTED = 20


class Match(NamedTuple):
    """How two legends go together.

    Attributes
    ----------
    reference, mapped : the labels' classes, and the map's without unknown.
    legend : the map's legend, and the reference classes that it lacks.
    code_of : the code in `legend` of each reference code.
    """

    reference: Legend
    mapped: Legend
    legend: Legend
    code_of: dict[int, int]

    @property
    def by_name(self) -> bool:
        return self.reference.named and self.mapped.named

    @property
    def notes(self) -> list[str]:
        if self.reference.named or not self.mapped.named:
            return []
        shared = self.mapped.only(set(self.reference.codes) & set(self.mapped.codes))
        return [f"The labels have no class names, so their codes were taken as the map's: {_listed(shared)}."]


def require_match(labels: Any, mapped: Legend, grid: Grid | None = None) -> None:
    """Refuse, before any long work, labels whose classes cannot be matched with those of a map on `grid`."""
    labels = open_labels(labels).named_by(mapped)
    if grid is not None:
        found = labels.find(grid, Quota(1, 0)).found
        if codes := [code for code, count in found.items() if count]:
            match(labels, labels.legend_for(codes), mapped)
    elif labels.legend:
        match(labels, labels.legend, mapped)


def match(labels: Labels, reference: Legend, mapped: Legend) -> Match:
    """Match by name where both have names, and otherwise by code. Nothing matches the map's unknown."""
    real = mapped.without_unknown()
    if not labels.own_codes and not real.named:
        raise _misfit(
            "The labels have class names but the map has only codes",
            reference,
            real,
            "Choose a column with the map's codes.",
        )
    both_named = reference.named and real.named
    code_of = _by_name(reference, real) if both_named else _by_code(reference, real)

    names = mapped.name_of
    if reference.named and not real.named:
        names |= {code_of[code]: reference.name_of[code] for code in code_of}
    added: dict[str, int] = {}
    for code, name in reference.name_of.items():
        if code in code_of:
            continue
        key = name_key(name)
        if key not in added:
            added[key] = code if labels.own_codes and code not in names else _free_code(names, mapped)
            names[added[key]] = name
        code_of[code] = added[key]
    if mapped.unknown is not None:
        names = _apart_from_unknown(names, mapped.unknown)
    return Match(reference, real, Legend.of(names, names, mapped.colour_of, mapped.unknown), code_of)


def _by_name(reference: Legend, mapped: Legend) -> dict[int, int]:
    """The map's code for each reference code whose name the map has."""
    keys = {code: name_key(name) for code, name in mapped.name_of.items()}
    code_of_key = {key: code for code, key in keys.items()}
    code_of = {}
    for code, name in reference.name_of.items():
        key = name_key(name)
        if keys.get(code) == key:  # a map may give two codes one name
            code_of[code] = code
        elif key in code_of_key:
            code_of[code] = code_of_key[key]
    if not code_of:
        raise _misfit(
            "The labels' classes are none of the map's",
            reference,
            mapped,
            "Choose the column that holds the map's classes.",
        )
    return code_of


def _by_code(reference: Legend, mapped: Legend) -> dict[int, int]:
    """The codes that both have, each matched with itself."""
    shared = set(reference.codes) & set(mapped.codes)
    extra = len(reference.codes) - len(shared)
    # Codes that count a map's names say nothing of the scheme that other codes belong to. Those with gaps
    # were given by a scheme, of which the labels may well have a class that the map lacks.
    counted = mapped.named and mapped.codes[-1] - mapped.codes[0] + 1 == len(mapped.codes)
    foreign = mapped.named and extra > len(shared)
    disjoint = not shared and len(reference.codes) > 1 and len(mapped.codes) > 1
    if (extra and counted) or foreign or disjoint:
        raise _misfit(
            f"The labels' {len(reference.codes)} codes do not fit the map's {len(mapped.codes)} classes",
            reference,
            mapped,
            "Give labels with the map's codes, or class names on both sides.",
        )
    return {code: code for code in shared}


def _free_code(names: dict[int, str], mapped: Legend) -> int:
    code = max((code for code in names if code != mapped.unknown), default=0) + 1
    return code + 1 if code == mapped.unknown else code


def _apart_from_unknown(names: dict[int, str], unknown: int) -> dict[int, str]:
    """Names among which only the map's unknown has its name or, written out, its code."""
    taken = (name_key(names[unknown]), str(unknown))
    return {
        code: f"{name} (in the labels)" if code != unknown and name_key(name) in taken else name
        for code, name in names.items()
    }


def require_agreement(matched: Match, cells: Cells) -> None:
    """Refuse legends that the comparison shows to differ. The cells' classes are positions in the legend."""
    codes = np.array(matched.legend.codes)
    cells = cells.take(codes[cells.mapped] != matched.legend.unknown)
    if not len(cells.labels):
        return
    if matched.by_name:
        _require_same_names(matched, cells, np.isin(codes, matched.mapped.codes))
    else:
        _require_same_codes(matched, cells)


def _require_same_names(matched: Match, cells: Cells, on_map: np.ndarray) -> None:
    """Refuse labels that name or divide some classes otherwise, such as roof and road for built-up.

    Labels of classes that the map lacks then lie mostly on classes that no label has.
    """
    strangers = cells.take(~on_map[cells.true])
    if not len(strangers.labels):
        return
    on_untested = ~np.isin(strangers.mapped, cells.true)
    fields = strangers.fields.sum()
    if wilson(strangers.fields[on_untested].sum() / fields, fields).low > 0.5:
        names = np.array(matched.legend.names, object)
        lacking = listing(names[np.unique(strangers.true)])
        untested = listing(names[np.unique(strangers.mapped[on_untested])])
        raise _misfit(
            f"The labels' legend does not fit the map's: labels of {lacking}, which the map lacks, lie "
            f"mostly on {untested}, which the labels lack",
            matched.reference,
            matched.mapped,
            "Choose the column that holds the map's classes, or rename the labels' classes.",
        )


def _require_same_codes(matched: Match, cells: Cells) -> None:
    """Refuse codes that fit the map far better when they are paired otherwise."""
    right = cells.true == cells.mapped
    total = cells.labels.sum()
    matrix = cells.matrix(len(matched.legend.codes))
    names = list(matched.mapped.names)
    by_alphabet = matched.mapped.named and names == sorted(names, key=str.casefold)
    enough = np.trace(matrix) + (_GAIN_BY_ALPHABET if by_alphabet else _GAIN) * total
    if matrix.max(axis=1).sum() <= enough:  # no pairing can do better than each row's best
        return
    from scipy.optimize import linear_sum_assignment

    rows, partner = linear_sum_assignment(matrix, maximize=True)
    paired = matrix[rows, partner]
    if paired.sum() <= enough:
        return
    if not by_alphabet:
        # A poor map also gains from another pairing: by chance, or by one class that it takes for another.
        moved = (partner != rows) & (paired > matrix.sum(axis=1) / 2)
        other_low = share_interval(cells, partner[cells.true] == cells.mapped)[0]
        if moved.sum() < 2 or other_low <= max(share_interval(cells, right)[1], 0.5):
            return
    raise _misfit(
        f"The labels' codes do not fit the map's: {np.trace(matrix) / total:.0%} of them agree, but "
        f"{paired.sum() / total:.0%} would if the codes were paired otherwise",
        matched.reference,
        matched.mapped,
        "Give labels with the map's codes, or class names on both sides.",
    )


def _misfit(problem: str, reference: Legend, mapped: Legend, remedy: str) -> LdtsaError:
    return LdtsaError(
        f"{problem}. The labels have: {_listed(reference)}. The map has: {_listed(mapped)}. {remedy}"
    )


def _listed(legend: Legend) -> str:
    entries = [f"{code} = {name}" if legend.named else name for code, name in legend.name_of.items()]
    return listing(entries, _MOST_LISTED)
