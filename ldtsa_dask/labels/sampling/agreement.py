"""Check, by their spectra, that bare codes mean the classes that they were taken for."""

from __future__ import annotations

import numpy as np

from ...kernels.regions import members
from ..joining import title_of, unmatched_codes
from ..placing.joined import JoinedLabels

#: Codes are refused if another pairing with the names fits this much more of their pixels, class for class.
_BETTER = 0.1


def check_assumed_codes(
    labels: JoinedLabels, spectra: np.ndarray, codes: np.ndarray, source: np.ndarray
) -> list[str]:
    """Refuse a source whose codes fit the other sources' classes better in another order; else say so."""
    named = ~np.isin(source, labels.assumed)
    if not labels.assumed or not named.any():
        return []
    from scipy.optimize import linear_sum_assignment

    scaled = (spectra - spectra.mean(axis=0)) / np.maximum(spectra.std(axis=0), 1e-30)
    classes = members(codes[named])
    means = np.array([scaled[named][at].mean(axis=0) for at in classes.values()])
    nearest = np.argmax(scaled @ means.T - (means**2).sum(axis=1) / 2, axis=1)
    notes = []
    for n in labels.assumed:
        title = title_of(labels.sources, n)
        own = {code: at for code, at in members(codes[source == n]).items() if code in classes}
        if not own:
            continue
        shares = np.array(
            [np.bincount(nearest[source == n][at], minlength=len(means)) / len(at) for at in own.values()]
        )
        as_taken = shares[np.arange(len(own)), np.searchsorted(list(classes), list(own))].mean()
        if shares[linear_sum_assignment(shares, maximize=True)].mean() > as_taken + _BETTER:
            raise unmatched_codes(title, set(own), labels.names)
        notes.append(
            f"The codes of {title} are taken for the class names in alphabetical order; its spectra agree."
        )
    return notes
