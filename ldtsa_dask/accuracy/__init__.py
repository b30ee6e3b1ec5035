"""How right a class map is, and how much ground each class covers."""

from .assessment import Assessment
from .compare import assess
from .extents import class_areas
from .reference import reference_sample

__all__ = ["Assessment", "assess", "class_areas", "reference_sample"]
