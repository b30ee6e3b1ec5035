"""One reader for each format. Each gives a `Source`, and imports its library only when it is used."""
