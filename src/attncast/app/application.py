"""The web application: its routes, its middleware and its error pages."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from attncast.app import data_routes, run_routes
from attncast.app.middleware import PageMiddleware
from attncast.app.responses import render_page
from attncast.app.uploads import MAX_UPLOAD_BYTES
from attncast.app.workspace import Workspace
from attncast.deploy.service.middleware import AccessMiddleware
from attncast.deploy.service.schemas import build_error_response
from attncast.errors import DataError
from attncast.report import load_vega_script
from attncast.translation import translate


def build_application(language: str | None = None) -> FastAPI:
    """With no `language`, pages follow the browser's."""
    workspace, vega_script = Workspace(), load_vega_script()

    @asynccontextmanager
    async def manage_workspace(application: FastAPI) -> AsyncIterator[dict[str, Workspace]]:
        yield {"workspace": workspace}
        workspace.close()

    application = FastAPI(openapi_url=None, lifespan=manage_workspace)
    application.add_middleware(AccessMiddleware, max_body_bytes=MAX_UPLOAD_BYTES)
    application.add_middleware(PageMiddleware, language=language)
    application.include_router(data_routes.router)
    application.include_router(run_routes.router)
    application.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for error_type in (DataError, HTTPException, RequestValidationError):
        application.add_exception_handler(error_type, _handle_error)

    @application.get("/vega.js")
    def get_vega_script() -> Response:
        return Response(vega_script, media_type="text/javascript", headers={"Cache-Control": "max-age=86400"})

    return application


def _handle_error(request: Request, error: Exception) -> Response:
    """A page for a navigation. The script's requests get the service's JSON, with status 200 for a `DataError`.

    A browser logs any other status as a console error, and refused data is an ordinary result of this page.
    """
    if isinstance(error, DataError):
        status, message = 200, str(error)
    elif isinstance(error, HTTPException) and error.status_code != 404:
        status, message = error.status_code, error.detail
    else:
        status, message = 404, translate("This page has expired or never existed. Choose the file again.")
    if "text/html" in request.headers.get("accept", ""):
        return render_page("start.html", status, error=message)
    return build_error_response(status, [], message)
