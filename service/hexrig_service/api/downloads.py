"""The headers of an answer that is a file to save."""


def attachment(name: str) -> dict[str, str]:
    """Gives the headers with which a browser saves the answer under a name, and never shows it as a page."""
    return {"Content-Disposition": f'attachment; filename="{name}"', "X-Content-Type-Options": "nosniff"}
