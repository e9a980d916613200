"""The requests about datasets, as a program of a user's would make them."""

import socket
from contextlib import contextmanager


def begin(service, name, size, **request):
    answer = service.post("/datasets", json={"name": name, "bytes": size}, **request)
    assert answer.status_code == 201, answer.text
    return answer.json()


def part_of(dataset, data, number):
    return data[number * dataset["part_bytes"] : (number + 1) * dataset["part_bytes"]]


def put(service, dataset, number, content):
    return service.put(f"/datasets/{dataset['id']}/parts/{number}", content=content)


def send(service, dataset, data, numbers):
    for number in numbers:
        answer = put(service, dataset, number, part_of(dataset, data, number))
        assert answer.status_code == 204, answer.text


def upload(service, name, data):
    dataset = begin(service, name, len(data))
    send(service, dataset, data, dataset["missing"])
    return dataset


def missing(service, dataset):
    return service.get(f"/datasets/{dataset['id']}").json()["missing"]


def sort(service, *datasets, **options):
    ids = [dataset["id"] for dataset in datasets]
    return service.post("/sort", params={"dataset": ids, "download": True, **options})


def dataset_files(service):
    return sorted((service.data_dir / "uploads").glob("dataset-*"))


@contextmanager
def half_sent(service, dataset, number, content):
    """A request that stalls in the middle. Yields a function that ends it and gives its status."""
    head = (
        f"PUT /datasets/{dataset['id']}/parts/{number} HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Length: {len(content)}\r\nExpect: 100-continue\r\n\r\n"
    )
    with (
        socket.create_connection(("127.0.0.1", service.base_url.port), timeout=30) as connection,
        connection.makefile("rb") as answers,
    ):
        connection.sendall(head.encode())
        assert answers.readline() + answers.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(content[: len(content) // 2])

        def finish():
            connection.sendall(content[len(content) // 2 :])
            return int(answers.readline().split()[1])

        yield finish
