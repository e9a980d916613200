"""Names of `column=value` folders."""

import pytest

from gpusort import hive


@pytest.mark.parametrize(
    ("column", "value", "name"),
    [
        ("day", "2026-01-15", "day=2026-01-15"),
        ("city", "São Paulo", "city=São Paulo"),
        ("a=b", "../50% *\n", "a%3Db=..%2F50%25 %2A%0A"),
        (".k", "", "%2Ek="),
        ("k", None, "k=__HIVE_DEFAULT_PARTITION__"),
        ("k", hive.NULL, "k=%5F_HIVE_DEFAULT_PARTITION__"),
    ],
)
def test_a_folders_name_reads_back(column, value, name):
    assert hive.folder_name(column, value) == name
    assert hive.is_partition(name)
    assert hive.column_and_value(name) == (column, value)


def test_other_writers_escapes():
    assert hive.column_and_value("k=S%C3%A3o%20Paulo+x") == ("k", "São Paulo+x")
    assert hive.column_and_value("k=50%deal") == ("k", "50%deal")
