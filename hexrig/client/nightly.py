"""The client's calls for schedules, sweeps and webhooks."""

from hexrig.client.listing import Listing


class NightlyCalls(Listing):
    pass
