"""Behind a proxy that takes a prefix off each path, and says which."""

import pytest
from processes import to_npy


@pytest.mark.parametrize(
    ("said", "prefix"),
    [
        ("/team/sort", "/team/sort"),
        ("/sort/", "/sort"),
        ("/", ""),
        ("//example.com", ""),
        ("/'<script>", ""),
    ],
)
def test_every_link_begins_with_it(service, said, prefix):
    headers = {"X-Forwarded-Prefix": said, "Prefer": "wait=50"}
    answer = service.post("/sort", content=to_npy([2, 1]), headers=headers)
    path = f"/jobs/{answer.json()['id']}"
    assert answer.headers["Location"] == prefix + path

    listed = service.get("/jobs?limit=1", headers=headers).json()["jobs"]
    jobs = answer.json(), service.get(path, headers=headers).json(), *listed
    ticket = service.post(f"{path}/ticket", headers=headers).json()
    assert {ticket["url"], *(job["result"]["url"] for job in jobs)} == {f"{prefix}{path}/result"}
    assert service.get(f"{path}/result", headers=headers).content == to_npy([1, 2])
    docs = service.get("/docs", headers=headers).text
    assert f"'{prefix}/openapi.json'" in docs
    assert f'"{prefix}/docs/assets/swagger-ui.css"' in docs
    assert service.get("/docs/assets/swagger-ui.css", headers=headers).is_success
