"""Each kind of `Labels`, and how it finds its pixels on a grid."""
