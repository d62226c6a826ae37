"""The API together with the dashboard."""

from fastapi import FastAPI
from fastapi.responses import FileResponse

from hexrig_service.api.app import create_api
from hexrig_service.api.auth import SIGN_IN_PATH
from hexrig_service.service import Service
from hexrig_web import pages, sign_in
from hexrig_web.rendering import FOLDER

STYLE_PATH = "/ui/style.css"


def create_app(service: Service) -> FastAPI:
    app = create_api(service, open_paths=(SIGN_IN_PATH, STYLE_PATH))
    for router in (pages.router, sign_in.router):
        app.include_router(router, include_in_schema=False)

    @app.get(STYLE_PATH, include_in_schema=False)
    def style() -> FileResponse:
        return FileResponse(FOLDER / "static" / "style.css")

    return app
