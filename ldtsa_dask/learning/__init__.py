"""From labelled pixels to a model: neighbourhoods, one pipeline, and the choice of its settings."""
