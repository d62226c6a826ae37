"""A small network that tells discs, rings, squares and crosses apart."""
