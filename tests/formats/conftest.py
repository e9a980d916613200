import pytest
from tables import TableSorter


@pytest.fixture(params=["cpu:2", "tight", pytest.param("cuda:0/2", marks=pytest.mark.gpu)])
def where(request):
    return request.param


@pytest.fixture(params=["parquet", "arrow"])
def sort_tables(request, where, opened, tmp_path):
    is_tight = where == "tight"
    return TableSorter(
        request.param, opened("cpu:2" if is_tight else where), tmp_path, is_tight=is_tight
    )
