"""A client that is generated from the OpenAPI document has every route, and sorts."""

import importlib
import io
import subprocess
import sys
from pathlib import Path

import pytest
from processes import environment, from_npy, to_npy


@pytest.fixture(scope="module")
def generated(service, tmp_path_factory):
    """Imports the client's modules by name."""
    folder = tmp_path_factory.mktemp("generated")
    (folder / "openapi.json").write_bytes(service.get("/openapi.json").content)
    (folder / "config.json").write_text('{"post_hooks": []}')  # no formatter
    command = [Path(sys.executable).with_name("openapi-python-client"), "generate"]
    command += ["--path", "openapi.json", "--config", "config.json", "--fail-on-warning"]
    command += ["--meta", "none", "--output-path", "generated"]
    outcome = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield lambda module: importlib.import_module(f"generated.{module}")


@pytest.fixture
def client(generated, service):
    with generated("client").Client(str(service.base_url), httpx_args={"trust_env": False}) as own:
        yield own


def test_it_has_every_route(generated, service):
    for methods in service.get("/openapi.json").json()["paths"].values():
        for route in methods.values():
            module = generated(f"api.{route['tags'][0].lower()}.{route['operationId']}")
            assert callable(module.sync_detailed)


def test_it_sorts_a_file_with_options_in_the_body(generated, client):
    models, file = generated("models"), generated("types").File
    stock = file(io.BytesIO(b"item,price\nbolt,9.5\nnut,10\n"), "stock.csv")
    spec = models.SortSpec(by=[models.SortKey("price")], descending=True)
    body = models.SortFilesBody(file=[stock], spec=spec)
    job = generated("api.jobs.sort").sync(client=client, body=body)
    job = generated("api.jobs.get_job").sync(job.id, client=client, prefer="wait=50")
    assert (job.name, job.status, job.history[0].outcome) == ("stock.csv", "succeeded", "succeeded")
    result = generated("api.jobs.get_result").sync(job.id, client=client)
    assert result.payload.read() == b"item,price\nnut,10\nbolt,9.5\n"
    assert generated("api.jobs.list_jobs").sync(client=client, name="stock").jobs[0].id == job.id


def test_it_sorts_a_raw_body_with_options_in_the_query(generated, client):
    sort, body = generated("api.jobs.sort"), generated("types").File(to_npy([1, 3, 2]))
    job = sort.sync(client=client, body=body, descending=True, prefer="wait=50")
    result = generated("api.jobs.get_result").sync(job.id, client=client)
    assert from_npy(result.payload.read()).tolist() == [3, 2, 1]
    assert sort.sync(client=client, body=body, limit=-1).status == 422
