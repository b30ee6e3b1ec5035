"""Stand-ins for names that the model and the scheduler are about to give."""

from ..parallel import lazy

UNKNOWN_ABOVE = 3.0
source_of = getattr(lazy, "source_of", lambda array: None)
