"""The release, apart from the package root so that any layer can name it."""

__version__ = "0.2.0"
