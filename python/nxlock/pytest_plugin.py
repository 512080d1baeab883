"""pytest fixtures. Installing the package registers them."""

from collections.abc import Iterator

import pytest

from ._blocking import Client
from .testing import TemporaryServer


@pytest.fixture
def nxlock_server(monkeypatch: pytest.MonkeyPatch) -> Iterator[TemporaryServer]:
    """An empty server for one test. $NXLOCK_URL refers to it."""
    with TemporaryServer() as server:
        monkeypatch.setenv("NXLOCK_URL", server.url)
        yield server


@pytest.fixture
def nxlock_client(nxlock_server: TemporaryServer) -> Iterator[Client]:
    """A blocking client of `nxlock_server`."""
    with Client(nxlock_server.url) as client:
        yield client
