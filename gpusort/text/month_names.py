"""The months of further languages, which become English before a date's patterns see them.

In the patterns themselves, so many names would take longer to compile than a column to read.
"""

# ruff: noqa: RUF001 (letters of other scripts are meant)

from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.text.cells import as_text, encoded, groups_of, matching

# In Swedish, Danish, Norwegian, Finnish, Polish, Czech, Hungarian, Romanian, Turkish, Indonesian,
# Russian, Ukrainian and Greek. Several have one form for the month alone, and one after a day.
_NAMES = {
    "jan": """tammikuu tammikuuta styczeń stycznia sty leden ledna január ianuarie ocak
        январь января янв січень січня ιανουάριος ιανουαρίου""",
    "feb": """helmikuu helmikuuta luty lutego lut únor února február februarie şubat
        февраль февраля фев февр лютий лютого φεβρουάριος φεβρουαρίου""",
    "mar": """marts maaliskuu maaliskuuta marzec marca březen března március martie mart maret
        март марта мар березень березня μάρτιος μαρτίου""",
    "apr": """huhtikuu huhtikuuta kwiecień kwietnia kwi duben dubna április aprilie nisan
        апрель апреля апр квітень квітня απρίλιος απριλίου""",
    "may": """maj toukokuu toukokuuta maja květen května május mayıs
        май мая травень травня μάιος μαΐου""",
    "jun": """kesäkuu kesäkuuta czerwiec czerwca cze červen června június iunie haziran
        июнь июня июн червень червня ιούνιος ιουνίου""",
    "jul": """heinäkuu heinäkuuta lipiec lipca lip červenec července július iulie temmuz
        июль июля июл липень липня ιούλιος ιουλίου""",
    "aug": """augusti elokuu elokuuta sierpień sierpnia sie srpen srpna augusztus ağustos agustus
        август августа авг серпень серпня αύγουστος αυγούστου""",
    "sep": """syyskuu syyskuuta wrzesień września wrz září szeptember septembrie eylül
        сентябрь сентября сен сент вересень вересня σεπτέμβριος σεπτεμβρίου""",
    "oct": """lokakuu lokakuuta październik października paź říjen října október octombrie ekim
        октябрь октября окт жовтень жовтня οκτώβριος οκτωβρίου""",
    "nov": """marraskuu marraskuuta listopad listopada lis listopadu noiembrie kasım
        ноябрь ноября ноя нояб листопад листопада νοέμβριος νοεμβρίου""",
    "dec": """desember joulukuu joulukuuta grudzień grudnia gru prosinec prosince decembrie aralık
        декабрь декабря дек грудень грудня δεκέμβριος δεκεμβρίου""",
}
WORD = r"[a-z\x80-\xFF]{3,}"
_BETWEEN = r"[-\d.,/ ]"
# With a year of four digits, since LIS 12 and MAJ-24 may be labels.
_WITH_YEAR = r".*(?:19|20)\d\d.*"
_PARTS = rf"(?P<before>{_BETWEEN}*)(?P<word>{WORD})(?P<after>(?:{_BETWEEN}.*)?)"


def with_english_months(cells: pa.Array) -> pa.Array:
    """In place of a cell's first word, where that is such a month."""
    has_year_and_word = matching(cells, _PARTS) & matching(cells, _WITH_YEAR)
    if not has_year_and_word.any():
        return cells
    parts, (foreign, english) = groups_of(cells.filter(has_year_and_word), _PARTS), _dictionary()
    words = pc.ascii_lower(parts["word"]).view(foreign.type)
    months = pc.coalesce(english.take(pc.index_in(words, foreign)), parts["word"])
    nothing = pa.scalar("", months.type)
    joined = pc.binary_join_element_wise(parts["before"], months, parts["after"], nothing)
    return pc.replace_with_mask(as_text(cells), has_year_and_word, joined).view(cells.type)


@cache
def _dictionary() -> tuple[pa.Array, pa.Array]:
    """Arrow lowers only ASCII in text of any encoding, so other capitals are spelled out."""
    entries = {
        spelling.lower(): month
        for month, names in _NAMES.items()
        for name in names.split()
        for cased in (name, name.capitalize(), name.upper())
        for spelling in encoded(cased)
    }
    return pa.array([*entries], pa.large_binary()), pa.array([*entries.values()], pa.large_string())
