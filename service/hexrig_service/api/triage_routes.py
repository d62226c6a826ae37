"""Routes for triage."""

from fastapi import APIRouter

router = APIRouter(tags=["triage"])
