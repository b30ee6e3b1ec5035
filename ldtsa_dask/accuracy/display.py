"""An assessment as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .intervals import around, written
from .unknown import written_share

if TYPE_CHECKING:
    from .assessment import Assessment

#: A larger confusion matrix does not fit a terminal.
_MOST_IN_MATRIX = 20
#: Of more classes, only those with the most labels are listed.
_MOST_LISTED = 60
#: The heading and number format of each column that is shown.
_COLUMNS = {
    "reference": ("labels", ",.0f"),
    "producers_accuracy": ("producer's", ".1%"),
    "users_accuracy": ("user's", ".1%"),
    "pixels": ("mapped pixels", ",.0f"),
    "hectares": ("mapped ha", ",.2f"),
    "adjusted_producers_accuracy": ("adjusted producer's", ".1%"),
    "adjusted_hectares": ("adjusted ha", ",.2f"),
    "adjusted_pixels": ("adjusted pixels", ",.0f"),
}


def as_text(assessment: Assessment) -> str:
    parts = ["\n".join(_headlines(assessment))]
    legend = assessment.legend
    with pd.option_context("display.unicode.east_asian_width", True):
        parts.append(_table(assessment).to_string())
        if len(legend.codes) <= _MOST_IN_MATRIX:
            # Columns go by code, since names would make the lines too long.
            matrix = pd.DataFrame(assessment.matrix, legend.names, legend.codes)
            matrix = matrix[[code != legend.unknown for code in legend.codes]]
            parts.append(f"True classes (rows) by mapped code (columns):\n{matrix.to_string()}")
    parts.append("\n".join(_notes(assessment)))
    return "\n\n".join(part for part in parts if part)


def as_html(assessment: Assessment) -> str:
    parts = [f"<p>{escape(line)}</p>" for line in _headlines(assessment)]
    parts.append(_table(assessment).to_html())
    if len(assessment.matrix) <= _MOST_LISTED:
        parts.append(assessment.confusion.to_html())
    parts += [f"<p>{escape(note)}</p>" for note in _notes(assessment)]
    # Notebooks typeset whatever stands between dollar signs, unless an element parts them.
    body = "".join(parts).replace("$", "<span>$</span>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _headlines(assessment: Assessment) -> list[str]:
    overall = written(assessment.overall_accuracy, *assessment.overall_interval)
    average = written(assessment.average_accuracy, *assessment.average_interval)
    kappa = "undefined" if np.isnan(assessment.kappa) else f"{assessment.kappa:.3f}"
    lines = [f"Overall accuracy {overall}, average accuracy {average}, kappa {kappa}"]
    if assessment.adjusted:
        value, margin = map(float, assessment.adjusted.overall)
        adjusted = written(value, *around(value, margin))
        lines.append(f"Area-weighted overall accuracy {adjusted}: the figure for the map.")
        lines.append(f"From {assessment.n:,} labels: {assessment.method}. Intervals are 95%.")
    else:
        lines.append(f"From {assessment.n:,} labels: {assessment.method}.")
        lines.append(f"The 95% intervals, in brackets, count fields ({assessment.fields:,}), not pixels.")
    if assessment.weighted:
        lines.append("Labels are weighted in the overall accuracy; the other figures are plain counts.")
    if assessment.legend.unknown is not None:
        share = written_share(assessment.unknown_share)
        line = f"Mapped as unknown, and counted as errors: {share} of the labels"
        if assessment.unknown_map_share is not None:
            line += f" ({written_share(assessment.unknown_map_share)} of the map)"
        lines.append(f"{line}.")
    return lines


def _notes(assessment: Assessment) -> list[str]:
    notes = list(assessment.notes)
    classes = len(assessment.matrix)
    if classes > _MOST_LISTED:
        notes.append(
            f"Listed are the {_MOST_LISTED} of {classes:,} classes with the most labels. All are in "
            "`per_class` and in the JSON."
        )
    return notes


def _table(assessment: Assessment) -> pd.DataFrame:
    table = assessment.per_class
    most_labels = np.argsort(-table["reference"].to_numpy(), kind="stable")[:_MOST_LISTED]
    table = table.iloc[np.sort(most_labels)]
    rows = table.to_dict("records")
    shown = pd.DataFrame({"code": table["code"].to_numpy()}, table.index.rename(None))
    for name, (heading, form) in _COLUMNS.items():
        if name in table:
            shown[heading] = [_cell(row, name, form) for row in rows]
    return shown


def _cell(row: dict[str, float], name: str, form: str) -> str:
    value = row[name]
    if np.isnan(value):
        return "-"
    if f"{name}_low" in row:
        return written(value, row[f"{name}_low"], row[f"{name}_high"])
    margin = row.get(f"{name}_margin")
    if margin is None:
        return f"{value:{form}}"
    if name.endswith("accuracy"):
        return written(value, *around(value, margin))
    area = f"{value:{form}} +/- {margin:{form}}"
    return f"{area} (0 to {value + margin:{form}})" if margin > value else area
