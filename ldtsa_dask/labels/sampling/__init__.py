"""From labels to a table of spectra."""

from ..samples import Origin, Samples
from ..summary import Summary
from .draw import require_overlap
from .positions import encode_training
from .table import MAX_PER_CLASS, sample

__all__ = [
    "MAX_PER_CLASS",
    "Origin",
    "Samples",
    "Summary",
    "encode_training",
    "require_overlap",
    "sample",
]
