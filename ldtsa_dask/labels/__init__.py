"""Labels: read from files (`reading`), put on a grid (`placing`), turned into spectra (`sampling`), split."""

from .base import Labels
from .reading.opening import open_labels
from .sampling import sample
from .splitting import split_labels

__all__ = ["Labels", "open_labels", "sample", "split_labels"]
