"""The uploads and runs of one process. Each has an unguessable id, and a URL holds all other state of a tab."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from attncast.app.runs import Run
from attncast.app.uploads import Upload
from attncast.translation import bind_language, get_language

MAX_ITEM_COUNT = 20


class Store[Item]:
    """Keeps the `MAX_ITEM_COUNT` most recently used items."""

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self._lock = Lock()

    def add_item(self, item: Item) -> str:
        with self._lock:
            self.items[key := secrets.token_hex(12)] = item
            if len(self.items) > MAX_ITEM_COUNT:
                del self.items[next(iter(self.items))]
        return key

    def get_item(self, key: str) -> Item:
        with self._lock:
            if key not in self.items:
                raise HTTPException(404)
            self.items[key] = item = self.items.pop(key)
        return item


class Workspace:
    def __init__(self) -> None:
        self.uploads, self.runs = Store[Upload](), Store[Run]()
        self._executor = ThreadPoolExecutor(1)  # a fit uses every core, and sets torch's global thread count

    def start_run(self, run: Run) -> str:
        run.job = self._executor.submit(bind_language(run.fit_model))
        run.keys_by_language[get_language()] = key = self.runs.add_item(run)
        return key

    def translate_run(self, run: Run) -> str:
        """The key of `run` in the current language. A fit words its notes as it goes, so it may have to be repeated."""
        key = run.keys_by_language.get(get_language(), "")
        return key if key in self.runs.items and not self.runs.items[key].is_cancelled else self.start_run(run.clone())

    def close(self) -> None:
        for run in list(self.runs.items.values()):
            run.cancel()
        self._executor.shutdown(cancel_futures=True)


def _get_workspace(request: Request) -> Workspace:
    return request.state.workspace


WorkspaceDependency = Annotated[Workspace, Depends(_get_workspace)]
