"""From labels to a table of spectra, and from labels to training and test labels."""

from .draw import MAX_PER_CLASS, require_overlap, sample
from .positions import encode_training
from .samples import Origin, Samples, Summary
from .split import split_labels

__all__ = [
    "MAX_PER_CLASS",
    "Origin",
    "Samples",
    "Summary",
    "encode_training",
    "require_overlap",
    "sample",
    "split_labels",
]
