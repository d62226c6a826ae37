"""The HTTP client for people and CI."""

from hexrig.client.jobs import JobCalls
from hexrig.client.lab import LabCalls
from hexrig.client.nightly import NightlyCalls
from hexrig.client.results import ResultCalls
from hexrig.client.triage import TriageCalls


class Client(JobCalls, ResultCalls, NightlyCalls, TriageCalls, LabCalls):
    """`Client(url, token)`, best used in a `with` statement."""
