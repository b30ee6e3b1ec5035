"""Stand-ins for names that the model is about to give."""

UNKNOWN_ABOVE = 3.0
