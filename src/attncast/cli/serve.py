"""`attncast serve`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from attncast.cli.flags import PortFlag
from attncast.cli.terminal import print_lines
from attncast.errors import import_extra
from attncast.translation import translate


def run_serve(
    model: Path,
    /,
    *,
    host: str = "127.0.0.1",
    port: PortFlag = 8000,
    token: Annotated[str | None, Parameter(env_var="ATTNCAST_TOKEN")] = None,
) -> None:
    """Serve a saved model over HTTP.

    Args:
        model: The model file. When it is replaced, the new one is served.
        host: The address to listen on. Any but this machine's own needs a token.
        token: The bearer token that clients must send. The variable keeps it out of the list of processes.
    """
    import_extra("fastapi", "serve")
    import_extra("uvicorn", "serve")
    from attncast.deploy.service.app import build_service
    from attncast.deploy.service.server import run_server, validate_host
    from attncast.training.parallel import use_single_thread

    def print_address(url: str) -> None:
        print_lines(translate(t"Serving {model} at {url}"), stderr=True)

    validate_host(host, token)
    with use_single_thread():
        run_server(build_service(model, token), host, port, print_address)
