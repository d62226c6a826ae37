"""Tells from a program's size whether its methods share their weights."""

from hexrig.observation import CompileObservation

# With fewer common bytes, the graphs themselves could take the room of a second copy.
MIN_TELLING_BYTES = 16 * 2**20


def shares_weights(compiled: CompileObservation) -> bool | None:
    """Gives True if the program is too small to hold each method's weights apart, and None if its size can't tell."""
    apart = sum(method.weight_bytes for method in compiled.methods)
    common = apart - compiled.distinct_weight_bytes
    if compiled.program is None or common <= 0:
        return None
    if compiled.program.size < apart:
        return True
    return False if common >= MIN_TELLING_BYTES else None
