"""Datasets where the data dir is in S3."""

import numpy as np
from dataset_calls import begin, half_sent, put, send, sort
from processes import eventually

KEYS = np.random.default_rng(0).permutation(2_500_000)  # two parts
DATA = KEYS.tobytes()


def test_each_part_is_one_object_which_no_later_request_changes(processes, s3, in_s3, tmp_path):
    processes.data_dir = in_s3.url
    flags = "--redis-url", processes.own_redis(), "--spill-dir", tmp_path, "--devices", "cpu"
    service = processes.serve(*flags, **s3.variables)
    dataset = begin(service, "keys.bin", len(DATA))
    zeros = bytes(dataset["part_bytes"])

    def objects():
        return [data for name, data in sorted(in_s3.contents().items()) if dataset["id"] in name]

    assert put(service, dataset, 0, zeros).status_code == 204
    send(service, dataset, DATA, [1, 0])
    preview = service.get(f"/datasets/{dataset['id']}/preview?dtype=i8").json()
    assert preview["rows"][0] == [str(KEYS[0])]
    with half_sent(service, dataset, 0, zeros) as finish:
        assert sort(service, dataset, dtype="i8").content == np.sort(KEYS).tobytes()
        assert finish() == 409
    assert objects() == [DATA[: len(zeros)], DATA[len(zeros) :]]
    service.delete(f"/datasets/{dataset['id']}")
    eventually(lambda: not objects())
