import uuid

import fsspec
import pytest
from object_store import Folder, start_s3, use_in_this_process
from processes import Processes


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("s3")) as processes:
        yield start_s3(processes)


@pytest.fixture
def own_s3_client(s3, monkeypatch):
    """Points the library in this process at the server."""
    use_in_this_process(monkeypatch, s3.endpoint)


@pytest.fixture
def in_s3(s3):
    return Folder(s3.files, f"s3://lake/open/{uuid.uuid4().hex}")


@pytest.fixture(scope="session")
def allowed(tmp_path_factory):
    return tmp_path_factory.mktemp("allowed")


@pytest.fixture
def on_disk(allowed):
    (path := allowed / uuid.uuid4().hex).mkdir()
    return Folder(fsspec.filesystem("file", auto_mkdir=True), str(path))


@pytest.fixture(params=["on_disk", "in_s3"])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def lake(s3, allowed):
    """A service that may touch both kinds of folder. Its data dir is under an allowed one."""
    with Processes(allowed) as processes:
        flags = "--devices", "cpu:2", "--allow-path", allowed, "--allow-path", "s3://lake/open/"
        yield processes.serve(*flags, **s3.variables)
