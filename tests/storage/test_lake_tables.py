"""The folders of Delta, Iceberg and Hudi tables are not read as plain files."""

import pytest

from gpusort import InputError
from gpusort.storage.place import Place
from gpusort.storage.sources import files_at

pytestmark = pytest.mark.usefixtures("own_s3_client")

DELTA_LOG = "_delta_log/00000000000000000000.json"
ICEBERG_METADATA = "metadata/00001-5f0c3a9e-7b2d-4c81-a6e4-d09b1c7f2e38.metadata.json"


@pytest.mark.parametrize(
    ("kind", "mark", "source"),
    [
        ("Delta", DELTA_LOG, "year=2026/day=15/"),
        ("Iceberg", ICEBERG_METADATA, ""),
        ("Iceberg", "metadata/v2.gz.metadata.json", "data/"),
        ("Iceberg", ICEBERG_METADATA, "data/day=15/"),
        ("Hudi", ".hoodie/hoodie.properties", ""),
        ("Hudi", "2026/01/.hoodie_partition_metadata", "2026/01/"),
    ],
)
def test_a_table_or_its_partition_is_refused_by_name(folder, kind, mark, source):
    folder.put(mark, b"{}")
    file = folder.put(f"{source}part-0.parquet", b"rows")
    with pytest.raises(InputError, match=kind):
        files_at(Place.of(folder / source), source)
    assert len(files_at(Place.of(file), "named by itself")) == 1


@pytest.mark.parametrize(
    ("other", "source"),
    [
        ("metadata/sales.metadata.json", ""),
        ("metadata/notes.txt", "data/"),
        ("_SUCCESS", "day=15/"),
        (DELTA_LOG, "exports/"),
    ],
)
def test_a_folder_that_only_looks_alike_is_read(folder, other, source):
    folder.put(other, b"{}")
    file = folder.put(f"{source}sales.csv", b"rows")
    assert [own.place.url for own in files_at(Place.of(folder / source), source)] == [file]
