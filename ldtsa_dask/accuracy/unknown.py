"""What to tell the user about pixels that are mapped as unknown."""

#: Above this share of a map, unknown pixels have a cause that is worth looking for.
LARGE_SHARE = 0.05


def describe_unknown(unknown: int, total: int) -> str:
    """The share of a map's `total` pixels with data that are `unknown`; if it is large, the likely causes.

    Examples
    --------
    >>> describe_unknown(12, 1000)
    '1.2% of the map is unknown: unlike all training spectra.'
    """
    if not unknown:
        return "No pixel is unknown."
    share = unknown / total
    text = f"{written_share(share)} of the map is unknown: unlike all training spectra."
    if share <= LARGE_SHARE:
        return text
    return (
        f"{text} Likely causes: cloud, haze or shadow (give a mask); an offset or scale that differs from "
        "the training scene's (declare it with offset and scale); another season (add labels from this "
        "date); or a missing class (label some unknown places; ldtsa suggest finds them)."
    )


def written_share(share: float) -> str:
    """A percentage that is never rounded to none or to all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}"
