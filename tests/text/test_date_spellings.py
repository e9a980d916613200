"""Dates that lack a part, the timestamps of logs, and years of two digits."""

import pytest
from texts import Sorter, assert_ascending, one_key


@pytest.fixture
def sort(lone, tmp_path):
    return Sorter(lone, tmp_path)


@pytest.mark.parametrize(
    "cells",
    [
        ["Jan-24", "Feb-24", "Okt-24"],
        ["Dec-99", "Jan-00"],
        ["Dec '23", "Jan '24"],
        ["9-Jan", "10-Feb", "1-Mar"],
        ["Mar 9", "Mar 10", "Apr 1"],
        ["11/2023", "03/2024", "1/2025"],
        ["11.2023", "03.2024"],
        ["2024-3", "2024-10"],
        ["Q4 2023", "Q1 2024"],
        ["2024年9月1日", "2024年10月1日"],
        ["Freitag, 1. März 2024", "2 mai 2024", "1 de octubre de 2024"],
        ["1. 3. 2024", "1. 10. 2024"],
        ["9.3.24", "1.11.24", "2.1.25"],
        ["25.11.85", "1.3.92"],
        ["1.3.24", "01.10.24"],
        ["1.8.24", "1.9.24", "1.10.24"],
        ["1.3.24 9:00", "1.10.24 8:00"],
        ["Mrz 24", "Mai 24", "Dez 24"],
        ["Q4-23", "Q1-24"],
        ["H2 2023", "H1 2024", "H2 2024"],
        ["2H 2023", "1H 2024"],
        ["Q4 FY23", "Q1 FY24"],
        ["4Q23", "1Q24"],
        ["W52 2023", "W9 2024"],
        ["T4 2023", "T1 2024"],
        ["Week 53 2020", "Week 1 2021", "Week 9 2021", "Week 10 2021"],
        ["2024-W9", "2024-W10"],
        ["9 stycznia 2024 r.", "10 lutego 2024 r.", "1 października 2024 r."],
        ["Декабрь 2023", "Январь 2024", "МАЙ 2024"],
        ["9 januari 2024", "8 mars 2024", "7 maj 2024", "6 augusti 2024"],
        ["2024. január 9.", "2024. április 1."],
        ["9. joulukuuta 2023 10:00", "1. tammikuuta 2024 9:00"],
        ["Mo, 15.01.2024 10:00 Uhr", "06.02.2024 r.", "13/03/2024 à 9:00", "13/03/2024 1:00 p. m."],
        ["Mar  5  2023", "Jan 15, '24"],
        ["12.31.2023", "01.15.2024"],
        ["98/01/15", "99/12/31", "01/02/03"],
        ["Mon Jan  8 10:00:00 2024", "Fri Feb 16 09:00:00 2024"],
        ["Wed Oct 10 20:19:24 +0000 2018", "Wed Oct 10 19:19:25 2018 -0100"],
        ["[Mon Jan 08 10:00:00.123456 2024]", "[Fri Feb 16 09:00:00.1 2024]"],
        ["[10/Oct/2023:13:55:36 -0700]", "02/Nov/2023:08:00:00 -0700"],
        ["Jan  8 10:00:00", "Feb 16 09:00:00"],
        ["2024-03-01 10:00 CET", "2024-03-01 05:00 EST", "2024-03-01 04:30 CST"],
        ["2024-03-01 9:00 IST", "2024-03-01 10:30 IST"],
        ["2024-03-01T10:00+01:00[Europe/Paris]", "2024-03-01 09:30:00 +0000 UTC"],
        ["Fri Mar 01 2024 10:00:00 GMT+0100 (CET)", "Mar 1, 2024 at 9:30\u202fAM"],
        ["01MAR2024:10:00:00", "01-MAR-24 01.15.00.000000 PM", "1 Mar 2024 3pm"],
        ["10:00 13/03/2024", "09:00 14/03/2024"],
        ["9:10:00", "10:00:00", "25:10:00", "100:00:00"],
    ],
    ids=lambda cells: cells[0],
)
def test_dates(sort, cells):
    assert_ascending(sort, cells, "date")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["2010-11", "2011-12", "2012-13"], "text"),
        (["MARCH1", "SEPT10", "SEPT9"], "text"),
        (["1.10.12", "1.2.10", "2.4.11"], "text"),
        (["18.12.1", "18.2.10", "20.11.10"], "text"),
        (["SET 10", "SET 9"], "text"),
        (["12 Oak 1999", "3 Main 2020", "7 Élysée 2001"], "text"),
        (["07-crm-2020", "12-civ-2019"], "text"),
        (["H1-02", "H2-01"], "text"),
        (["H1 2024", "H2 2023", "H3 2022"], "text"),
        (["W12-2023", "W4-2021", "W70-2022"], "text"),
        (["1h30", "2h15"], "text"),
        (["1q32", "2q21"], "text"),
        (["10/10", "8/10", "9/10"], "text"),
        (["20-00-00", "40-47-84"], "text"),
        (["09:00-17:00", "10:00-11:00"], "text"),
        (["2024-03-01-17", "2024-03-01-45"], "text"),
        (["1.1999", "1.2010", "11.1998"], "number"),
        (["10.2024", "11.2023"], "number"),
    ],
)
def test_what_only_looks_like_dates(sort, cells, kind):
    assert_ascending(sort, cells, kind)


def test_names_in_a_windows_code_page(sort):
    text = one_key(["1 déc. 2024", "2 août 2024", "3 févr. 2024"]).encode("cp1252")
    assert sort.order("csv", text, by="k") == [2, 1, 0]


@pytest.mark.parametrize("years", [[85, 99, 0, 24], [5, 30, 54], [70, 20], [68], [69, 2, 35]])
def test_two_digit_years_whose_widest_gap_spans_68_to_69(sort, years):
    assert_ascending(sort, [f"31/12/{year:02}" for year in years], "date")


@pytest.mark.parametrize("options", [{}, {"date_format": "%d/%m/%y"}])
@pytest.mark.parametrize("years", [[59, 66, 72, 85], [68, 69], [40, 75, 99, 4]])
def test_other_two_digit_years_need_their_first(sort, years, options):
    cells = [f"31/12/{year:02}" for year in years]
    message = sort.refusal("csv", one_key(cells), by="k", **options)
    assert all(part in message for part in ("line 2", "century", f"first_year=19{years[0]}"))
    assert_ascending(sort, cells, "date", first_year=1900 + years[0], **options)


def test_first_year_holds_whatever_the_gaps(sort):
    assert_ascending(sort, ["1 May 05", "1 May 85", "1 May 1990"], "date", first_year=1900)


def test_a_format_settles_the_order_for_other_spellings_and_keys(sort):
    cells = ["02/01/24", "1-2-2024", "3 Feb 2024", "2024-03-01"]
    assert_ascending(sort, cells, "date", date_format="%d/%m/%Y")
    text = "a,b\n01/02/2024,02/01/24\n01/02/2024,01/02/24\n"
    assert sort.order("csv", text, date_format="%m/%d/%Y") == [1, 0]


def test_dates_in_an_unknown_language_are_refused(sort):
    cells = ["15 ožujka 2024", "9 siječnja 2024"]
    assert "write the months in English" in sort.refusal("csv", one_key(cells), by="k")
    assert_ascending(sort, cells, "text", "k:text")
    months = "Ion Chwef Maw Ebr Mai Meh Gorff Awst Medi Hyd Tach Rhag"
    welsh = one_key([f"1 {month} 2024" for month in months.split()])
    assert "write the months in English" in sort.refusal("csv", welsh, by="k")
    assert_ascending(sort, ["3 Series 2021", "5 Series 2019"], "text")


def test_a_format_reads_foreign_months(sort):
    assert_ascending(sort, ["9 Ocak/2024", "1 Şubat/2024"], "date", date_format="%d %B/%Y")


def test_a_date_format_may_have_weeks(sort_on_one):
    weeks = ["52 of 2023", "9 of 2024", "10 of 2024"]
    sort_on_one.restores("csv", ["week"], weeks, by="week", date_format="%V of %Y")
