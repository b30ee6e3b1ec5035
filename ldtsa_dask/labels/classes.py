from .names import name_key  # noqa: F401
