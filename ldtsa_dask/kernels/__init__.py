"""Compiled loops and what they need: arrays in, arrays out."""
