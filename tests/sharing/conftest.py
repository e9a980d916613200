import shutil
from dataclasses import replace

import pytest
from samples import content, samples_in, sort
from shared_sorting import rows_in, sort_shared

from gpusort.limits import Limits
from gpusort.sharing.cuts import rows_in_each_part
from gpusort.spec import parse_spec

ROWS = 3_000


@pytest.fixture(scope="package")
def sample(tmp_path_factory):
    return samples_in(tmp_path_factory.mktemp("samples"), ROWS)


@pytest.fixture
def like_one_worker(lone, tmp_path, monkeypatch):
    """Sorts both ways, and checks that the results are alike."""

    def like_one_worker(sources, *, group=lone, limits=(), tuning=(), workers=3, **options):
        if not {"part_bytes", "partition_by"} & options.keys():
            options = {"part_rows": 400} | options
        alone, together, folder = (tmp_path / name for name in ("alone", "together", "tasks"))
        for earlier in (alone, together, folder):
            shutil.rmtree(earlier, ignore_errors=True)
        expected = sort(lone, sources, alone, **options)
        monkeypatch.setattr(group, "tuning", replace(group.tuning, **dict(tuning)))
        with group.within(Limits(**dict(limits), spill_dir=tmp_path)):
            options["device_count"] = len(group.devices)
            shared = sort_shared(group, sources, together, folder, workers=workers, **options)
        if rows_in_each_part(parse_spec(options)):
            assert _parts_in(together) == _parts_in(alone)
        else:
            assert rows_in(together) == rows_in(alone)
        for figure in ("input", "result_rows"):
            assert shared.report[figure] == expected[figure]
        return shared

    return like_one_worker


def _parts_in(folder):
    return {part.name: content(part) for part in folder.iterdir()}
