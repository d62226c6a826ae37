"""Serves the style sheet, the script and the icons. They need no token."""

import hashlib
import mimetypes
from pathlib import Path

from fastapi import APIRouter, Request, Response

_FOLDER = Path(__file__).parent / "static"
ASSETS = {
    "/ui/style.css": b"\n".join(path.read_bytes() for path in sorted(_FOLDER.glob("styles/*.css"))),
    "/ui/static/script.js": b"\n".join(path.read_bytes() for path in sorted(_FOLDER.glob("scripts/*.js"))),
    **{
        f"/ui/static/{path.relative_to(_FOLDER).as_posix()}": path.read_bytes()
        for path in sorted(_FOLDER.glob("**/*.svg"))
    },
}
VERSION = hashlib.sha256(b"".join(ASSETS.values())).hexdigest()[:12]
"""Pages ask for `?v=VERSION`, so an upgrade never meets a cached style sheet."""

router = APIRouter()


async def _asset(request: Request) -> Response:
    path = request.scope["path"]
    headers = {"Cache-Control": "max-age=86400", "X-Content-Type-Options": "nosniff"}
    return Response(ASSETS[path], headers=headers, media_type=mimetypes.guess_type(path)[0])


for _path in ASSETS:
    router.add_api_route(_path, _asset)
