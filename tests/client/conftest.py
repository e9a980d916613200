import contextlib

import pytest
from cutting_proxy import CuttingProxy
from processes import Processes

import gpusort


@pytest.fixture
def client(service):
    with gpusort.Client(str(service.base_url)) as client:
        yield client


@pytest.fixture
def proxy(service):
    with contextlib.closing(CuttingProxy(service.base_url.port)) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def idle_service(tmp_path_factory):
    """With no worker, so that its jobs stay queued. It wants the key `k`."""
    with Processes(tmp_path_factory.mktemp("idle")) as processes:
        service = processes.api_only("--api-keys", "k", "--max-upload", "100MiB")
        service.headers["Authorization"] = "Bearer k"
        yield service


@pytest.fixture
def idle_client(idle_service):
    """It starts with no jobs."""
    with gpusort.Client(str(idle_service.base_url), "k") as client:
        for job in list(client.list()):
            client.delete(job)
        yield client


@pytest.fixture
def stock(tmp_path):
    (tmp_path / "stock.csv").write_text("item,price\nnut,10\nbolt,9.5\n")
    return tmp_path / "stock.csv"
