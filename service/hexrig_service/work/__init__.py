"""Hands work to workers and agents, and takes in what they report.

Each kind of lease has a module `KIND_work` with its claim, the intake of its reports, and the give-back of what was
left undone. `claims` decides which kind comes next, and `leasing` passes a held lease to its kind.
"""
