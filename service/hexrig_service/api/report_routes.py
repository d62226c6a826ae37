"""Routes for reports: JUnit, CSV, Markdown and HTML."""

from fastapi import APIRouter

router = APIRouter(tags=["reports"])
