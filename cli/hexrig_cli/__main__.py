"""Runs the command as `python -m hexrig_cli`."""

from hexrig_cli.main import main

main()
