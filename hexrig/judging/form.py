"""What all judgements have in common: the version of the rules, and the form of a summary."""

# Raise it with any change that can give the same observations another judgement.
RULES_VERSION = 6
MAX_SUMMARY_CHARS = 500
MAX_DIAGNOSTICS = 100


def sentence(text: str) -> str:
    """Makes one line of bounded length that ends in a full stop."""
    line = " ".join(text.split())
    if len(line) > MAX_SUMMARY_CHARS:
        return f"{line[:MAX_SUMMARY_CHARS]}…"
    return line if line.endswith((".", "!", "?", "…")) else f"{line}."
