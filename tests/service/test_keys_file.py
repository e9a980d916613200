"""Keys with names and rights of their own."""

import os
from pathlib import Path

import pytest
from processes import detail_of

from gpusort import OptionError
from gpusort.jobs.settings import ServeSettings

ROWS, SORTED = b"k\n2\n1\n", b"k\n1\n2\n"
KEYS = """\
[[keys]]
name = "ingest"
key = "ingest-secret"
allow_path = ["{lake}/ingest", "{lake}/both", "{apart}"]
max_stored = "2 GiB"

[[keys]]
name = "reports"
key = "reports-secret"
allow_path = ["{lake}/ingest/reports", "{lake}/both", "{lake}/later/reports"]

[[keys]]
name = "guest"
key = "guest-secret"
"""
ONE_KEY = '[[keys]]\nname = "a"\nkey = "a-secret"\n'


class Team:
    """`lake` is everyone's, but for the keys' own folders in it."""

    def __init__(self, root):
        self.root, self.lake, self.file = root, root / "lake", root / "lake/keys.toml"
        for folder in ("lake", "lake/ingest", "lake/ingest/reports", "lake/both", "apart"):
            (root / folder).mkdir()
            (root / folder / "in.csv").write_bytes(ROWS)
        self.file.write_text(KEYS.format(lake=self.lake, apart=root / "apart"))
        self.flags = "--keys-file", self.file, "--allow-path", self.lake

    def sort(self, service, key, source, destination=None, wait=50, **options):
        options |= {"source": f"{self.root}/{source}", "format": "csv"}
        if destination:
            options["destination"] = f"{self.root}/{destination}"
        headers = {"Authorization": f"Bearer {key}-secret", "Prefer": f"wait={wait}"}
        return service.post("/sort", params=options, headers=headers)


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


def test_a_key_has_its_own_places_and_the_shared_ones(processes, team):
    service = processes.serve(
        "--devices", "cpu:1", *team.flags[2:], "--api-keys", "plain-secret,ingest-secret",
        GPUSORT_KEYS_FILE=team.file,
    )  # fmt: skip
    users = {
        "lake": {"ingest", "reports", "guest", "plain"},
        "lake/ingest": {"ingest"},
        "lake/ingest/reports": {"reports"},
        "lake/both": {"ingest", "reports"},
        "apart": {"ingest"},
    }
    for folder, keys in users.items():
        for key in users["lake"]:
            reading = team.sort(service, key, f"{folder}/in.csv")
            writing = team.sort(service, key, "lake/in.csv", f"{folder}/{key}.csv")
            written = team.root / folder / f"{key}.csv"
            if key in keys:
                assert (reading.json()["status"], reading.json()["name"]) == ("succeeded", "in.csv")
                assert written.read_bytes() == SORTED
            else:
                assert "your key may use" in detail_of(reading, 403)
                assert (writing.status_code, written.exists()) == (403, False)

    (team.lake / "linked").mkdir()
    (team.lake / "linked/in.csv").symlink_to(team.lake / "ingest/in.csv")
    for source in ("linked", "linked/in.csv", "both/../ingest/in.csv", "ingest/none", "keys.toml"):
        assert team.sort(service, "guest", f"lake/{source}").status_code == 403, source
    around = team.sort(service, "guest", "lake/in.csv", "lake/later", part_rows=1)
    assert "closed to your key" in detail_of(around, 403)
    assert team.sort(service, "stranger", "lake/in.csv").status_code == 401

    service.headers["Authorization"] = "Bearer guest-secret"
    (worker,) = service.workers()
    variables = Path(f"/proc/{worker['pid']}/environ").read_bytes()
    assert b"-secret" not in variables
    assert os.fsencode(team.file) not in variables


@pytest.mark.parametrize("has_the_file", [False, True])
def test_a_worker_holds_each_job_to_its_keys_places(processes, team, has_the_file):
    url = processes.own_redis()
    api = processes.api_only("--redis-url", url, *team.flags)
    moved = team.sort(api, "guest", "lake/in.csv", wait=0).json()["id"]
    own = team.sort(api, "ingest", "apart/in.csv", wait=0).json()["id"]
    (team.lake / "in.csv").unlink()
    (team.lake / "in.csv").symlink_to(team.lake / "ingest/in.csv")

    processes.worker(
        "--redis-url", url, *(team.flags if has_the_file else ("--allow-path", team.root))
    )
    api.headers["Authorization"] = "Bearer guest-secret"
    assert api.job(moved, wait=50)["error"]["status"] == 403
    api.headers["Authorization"] = "Bearer ingest-secret"
    assert api.job(own, wait=50)["status"] == "succeeded"


def test_a_file_as_an_editor_may_save_it(tmp_path):
    text = f'\ufeff# Ours\n{ONE_KEY}allow_path = "s3://lake/a/"\nmax_stored = 1000\n'
    (tmp_path / "keys.toml").write_text(text, newline="\r\n")
    (key,) = ServeSettings.load(keys_file=tmp_path / "keys.toml").all_keys
    assert (key.name, key.allow_path, key.max_stored) == ("a", ["s3://lake/a"], 1000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("", "has no keys"),
        ("a-secret\n", "not TOML"),
        ('[keys]\na = "a-secret"\n', r"has no keys. Write each key as a line \[\[keys\]\]"),
        ('keys = ["a-secret"]\n', "a table is expected"),
        (f"max_stored = 1\n{ONE_KEY}", "other than keys"),
        (f'{ONE_KEY}[[keys]]\nkey = "b-secret"\n', "number 2, name is missing"),
        (ONE_KEY.replace("key =", "token ="), "'token' is unknown"),
        (ONE_KEY.replace("a-secret", "a-secret "), "printable ASCII"),
        (ONE_KEY.replace("a-secret", ""), "printable ASCII"),
        (f'{ONE_KEY}max_stored = "much"\n', "max_stored is bad"),
        (f"{ONE_KEY}max_stored = -1\n", "max_stored is bad"),
        (f'{ONE_KEY}allow_path = ["data"]\n', "not an absolute path"),
        (f'{ONE_KEY}allow_path = ["s3://lake/../a"]\n', "Bad URL"),
        (ONE_KEY + ONE_KEY.replace("a-secret", "b-secret"), "Two keys are named 'a'"),
        (ONE_KEY + ONE_KEY.replace('"a"', '"b"'), "'a' and 'b' have the same key"),
    ],
)
def test_a_bad_file_is_refused_without_showing_a_key(tmp_path, text, message):
    if text is not None:
        (tmp_path / "keys.toml").write_text(text)
    with pytest.raises(OptionError, match=message) as refusal:
        ServeSettings.load(keys_file=tmp_path / "keys.toml")
    assert "--keys-file" in str(refusal.value)
    assert "-secret" not in str(refusal.value)
