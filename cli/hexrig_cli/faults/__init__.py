"""The commands for the register of faults, and for hunts."""
