"""The client's calls for triage."""

from hexrig.client.listing import Listing


class TriageCalls(Listing):
    pass
