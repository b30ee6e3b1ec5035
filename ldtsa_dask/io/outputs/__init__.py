"""Stores, GeoTIFFs and model files: written whole or not at all."""
