"""The command line: the only code that prints or starts a cluster."""
