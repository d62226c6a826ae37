"""The JSON that the worker and a batch's process exchange, as typed dicts.

Most mirror a pydantic type of `hexrig`, which documents the fields but which the pipeline may not import; a test
compares the two. Nothing here imports torch, so the worker's annotations use these types too.

Read a key by subscript where you can: mypy does not report a misspelt key in `.get`.
"""
