"""`attncast app`"""

import threading
import webbrowser

from attncast.cli.flags import PortFlag
from attncast.cli.terminal import print_lines
from attncast.errors import import_extra
from attncast.translation import get_requested_language, translate


def run_app(*, port: PortFlag = 0, browser: bool = True) -> None:
    """Forecast in the browser, with no flags to learn.

    Args:
        browser: Open the page in the default browser.
    """
    import_extra("fastapi", "app")
    import_extra("uvicorn", "app")
    from attncast.app.application import build_application
    from attncast.deploy.service.server import run_server
    from attncast.training.parallel import use_single_thread

    def open_page(url: str) -> None:
        print_lines(translate(t"The page is at {url}. Press Ctrl+C to stop."), stderr=True)
        if browser:  # some browsers' launchers return only when the browser exits
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    with use_single_thread():
        run_server(build_application(get_requested_language()), "127.0.0.1", port, open_page)
