"""Pages, downloads and URLs."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from fastapi.responses import HTMLResponse, Response

from attncast.app.uploads import MAX_UPLOAD_BYTES
from attncast.report.document import build_environment
from attncast.translation import get_language

if TYPE_CHECKING:
    import jinja2


def render_page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(_get_environment(get_language()).get_template(template).render(context), status)


def build_download(name: str, content: bytes | str) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(content, media_type="application/octet-stream", headers={"Content-Disposition": disposition})


def build_url(path: str, *parameters: Mapping[str, Any]) -> str:
    """Later `parameters` override earlier ones, and None removes one."""
    merged = {name: value for mapping in parameters for name, value in mapping.items()}
    query = urlencode({name: value for name, value in merged.items() if value is not None}, doseq=True)
    return f"{path}?{query}".removesuffix("?")


@cache
def _get_environment(language: str) -> jinja2.Environment:
    """An environment is bound to the catalogue of the `language` in which it is built."""
    environment = build_environment("attncast.app")
    environment.globals |= {"build_url": build_url, "max_upload_bytes": MAX_UPLOAD_BYTES}
    return environment
