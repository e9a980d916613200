"""A record lies in Redis for days and is in every listing, so no data may make it large."""

import pytest

MOST_BYTES = 30_000


def listed(service, job):
    answer = service.get("/jobs?limit=1")
    assert answer.json()["jobs"][0]["id"] == job["id"]
    assert len(answer.content) < MOST_BYTES
    return answer.json()["jobs"][0]


def test_a_long_name_loses_its_middle(service):
    job = service.run(b"a" * 100_000 + b"z" * 100_000 + b"\n2\n1\n", format="csv")
    (key,) = listed(service, job)["input"]["keys"]
    assert key == {"column": f"{'a' * 499}…{'z' * 499}", "type": "number"}


@pytest.mark.parametrize(("length", "shown"), [(200, 40), (1000, 15)])
def test_of_very_many_keys_the_first_are_kept(service, length, shown):
    names = [f"column {number}".ljust(length, "x") for number in range(40)]
    job = service.run(f"{','.join(names)}\n{','.join('1' * len(names))}\n".encode(), format="csv")
    assert [key["column"] for key in listed(service, job)["input"]["keys"]] == names[:shown]


def test_an_error_that_quotes_the_data_keeps_its_cure(service):
    name = "k" * 100_000
    job = service.run(f"{name}\n1\nx\n".encode(), format="csv", by="0:number")
    assert len(listed(service, job)["error"]["detail"]) <= 4000
    assert job["error"]["detail"].endswith(".")
