"""The service answers as its OpenAPI document says, whatever it is sent."""

import subprocess
import sys
from pathlib import Path

from processes import environment, to_npy

# The others hold that the document alone decides which requests are good, but so does the data.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
    "use_after_free",
    "ignored_auth",
]


def test_schemathesis_finds_nothing(processes):
    service = processes.serve("--devices", "cpu", "--api-keys", "key")
    service.headers["Authorization"] = "Bearer key"
    for data in (to_npy([2, 1]), to_npy([2, 1])[:-1]):
        service.run(data)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{service.base_url}/openapi.json",
    ]
    command += ["--checks", ",".join(CHECKS), "--header", "Authorization: Bearer key"]
    command += ["--seed", "0", "--max-examples", "10"]
    outcome = subprocess.run(
        command, cwd=processes.folder, env=environment(NO_PROXY="*"), capture_output=True, text=True
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
