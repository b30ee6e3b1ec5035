from .placing.positions import centres_in  # noqa: F401
