"""Many files as one scene."""
