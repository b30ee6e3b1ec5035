"""From files and tables to `Labels`: which column holds the classes, and their names and colours."""
