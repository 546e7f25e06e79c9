import socket
import threading

import pytest
import uvicorn

from attncast.app.application import build_application
from attncast.forecaster import Forecaster


@pytest.fixture(scope="session")
def url():
    server = uvicorn.Server(uvicorn.Config(build_application(), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def paused_fit(monkeypatch):
    """Holds a fit at 40% until it is cancelled. The event is set once the fit has stopped."""
    stopped = threading.Event()

    def evaluate(self, data, *, future, progress):
        try:
            while not stopped.wait(0.01):
                progress(0.4)
        finally:
            stopped.set()

    monkeypatch.setattr(Forecaster, "evaluate", evaluate)
    yield stopped
    stopped.set()
