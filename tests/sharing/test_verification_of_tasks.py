"""Whatever happens to the files between two tasks, no wrong result is published."""

import json
import os

import pytest
from shared_sorting import sort_shared

from gpusort.errors import VerificationError
from gpusort.formats.input import SourceChangedError


@pytest.fixture
def fails(lone, sample, tmp_path):
    (source := tmp_path / "in.bin").write_bytes(sample("bin").read_bytes())

    def fails(stage, spoil, error, message):
        def after_task(task):
            if (task.stage, task.number) == (stage, 1):
                spoil(tmp_path / "tasks" / f"{stage}-{task.serial}")

        places = source, tmp_path / "out", tmp_path / "tasks"
        with pytest.raises(error, match=message):
            sort_shared(lone, *places, after_task=after_task, format="records", part_rows=250)
        assert not (tmp_path / "out").exists()

    return fails


def flip(position):
    def spoil(name):
        with name.with_suffix(".runs").open("r+b") as file:
            file.seek(position)
            file.write(b"\x07")

    return spoil


def change(how):
    def spoil(name):
        report = json.loads(name.with_suffix(".json").read_text())
        how(report)
        name.with_suffix(".json").write_text(json.dumps(report))

    return spoil


@pytest.mark.parametrize("position", [20_050, 20_000], ids=["payload", "key"])
def test_a_run_that_changes(fails, position):
    fails("runs", flip(position), VerificationError, "failed its verification")


def test_a_run_that_is_left_out(fails):
    spoil = change(lambda report: report["portion"].update(runs=[]))
    fails("runs", spoil, VerificationError, "not those of the input")


def test_a_portion_that_is_not_read(fails):
    spoil = change(lambda report: report["portion"].update(coverage=[0, 3_000]))
    fails("runs", spoil, VerificationError, "were not read")


def test_merges_that_do_not_meet(fails):
    spoil = change(lambda report: report["proof"].__setitem__(1, 0))
    fails("merge", spoil, VerificationError, "do not meet")


def test_a_source_that_changes_between_tasks(fails, tmp_path):
    fails("runs", lambda _: os.utime(tmp_path / "in.bin", (0, 0)), SourceChangedError, "changed")
