"""How right a class map is, and how much ground each class covers."""

from .assessment import Assessment
from .compare import assess, class_areas

__all__ = ["Assessment", "assess", "class_areas"]
