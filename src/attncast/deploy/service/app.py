"""The HTTP service: its routes, and the model file that it reloads."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from attncast.deploy.service.handlers import FieldError, describe_model, handle_forecast
from attncast.deploy.service.middleware import AccessMiddleware
from attncast.deploy.service.schemas import (
    ErrorResponse,
    ForecastRequest,
    ForecastResponse,
    HealthStatus,
    ModelInfo,
    build_error_response,
)
from attncast.errors import DataError
from attncast.forecaster import Forecaster, load
from attncast.translation import bind_language, translate

THREAD_COUNT = 2  # so that one long request stalls no other; more would only contend for the interpreter
PUBLIC_PATHS = ("/health", "/openapi.json")  # these reveal nothing of the model or its data
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "An invalid request"}
}


class ModelFile:
    """The newest model that the file has held. One that does not load leaves the last in service."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_stale, self._lock = path, False, threading.Lock()
        self._signature, self._forecaster = self._read_signature(), load(path)

    def get_forecaster(self) -> Forecaster:
        with self._lock:
            if (signature := self._read_signature()) != self._signature:
                self._signature = signature
                try:
                    self._forecaster, self.is_stale = load(self.path), False
                except DataError as error:
                    self.is_stale = True
                    logging.getLogger(__name__).warning("Still serving the earlier model. %s", error)
            return self._forecaster

    def _read_signature(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def build_service(path: Path, token: str | None = None) -> FastAPI:
    """The application. With no token, it answers only requests that are addressed to localhost."""
    model, executor = ModelFile(path), ThreadPoolExecutor(THREAD_COUNT)
    service = FastAPI(title="attncast", version=version("attncast"), docs_url=None, redoc_url=None)
    service.add_middleware(AccessMiddleware, token=token, public_paths=PUBLIC_PATHS)
    security = [Depends(HTTPBearer(auto_error=False))] if token else []  # for the OpenAPI description only

    @service.post("/forecast", response_model=ForecastResponse, responses=ERROR_RESPONSES, dependencies=security)
    async def post_forecast(request: ForecastRequest | None = None) -> Response:
        """Forecast after the last value of the history."""

        def compute_body() -> str:
            response = handle_forecast(model.get_forecaster(), request or ForecastRequest.model_validate({}))
            return response.model_dump_json(exclude_unset=True)

        content = await asyncio.wrap_future(executor.submit(bind_language(compute_body)))
        return Response(content, media_type="application/json")

    @service.get("/model", responses=ERROR_RESPONSES, dependencies=security)
    def get_model() -> ModelInfo:
        """The model in service."""
        return describe_model(model.get_forecaster())

    @service.get("/health")
    def get_health() -> HealthStatus:
        """Whether the service is up, and serves the file that is on disk."""
        model.get_forecaster()
        return HealthStatus(status="stale" if model.is_stale else "ok")

    @service.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            message = translate("Send the body as application/json.")
            return build_error_response(415, ["header", "content-type"], message)
        first = error.errors()[0]
        if isinstance(cause := error.__cause__, JSONDecodeError):
            return build_error_response(422, ["body"], translate(t"The body is not valid JSON: {cause}."))
        location = first["loc"] if first["type"] == "missing" else _trim_location(first["loc"], {"body": error.body})
        return build_error_response(422, location, first["msg"])

    @service.exception_handler(FieldError)
    async def handle_field_error(request: Request, error: FieldError) -> Response:
        return build_error_response(422, ["body", *error.location], str(error))

    @service.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        if error.status_code in (404, 405):
            message = translate("Use POST /forecast, GET /model, GET /health or GET /openapi.json.")
            return build_error_response(error.status_code, [], message, error.headers)
        return build_error_response(error.status_code, ["body"], error.detail, error.headers)

    return service


def _trim_location(location: Sequence[str | int], value: Any) -> Sequence[str | int]:
    """The part of `location` that is a path into `value`. pydantic appends the name of a union's member."""
    for depth, key in enumerate(location):
        try:
            value = value[key]
        except LookupError, TypeError:
            return location[:depth]
    return location
