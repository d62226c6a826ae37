"""Routes for schedules, sweeps and webhooks."""

from fastapi import APIRouter

router = APIRouter(tags=["nightly"])
