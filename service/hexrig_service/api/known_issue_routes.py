"""Routes for known issues."""

from fastapi import APIRouter

router = APIRouter(tags=["known issues"])
