"""The names of months, weekdays and time zones."""

_ENGLISH = [
    *("jan january", "feb february", "mar march", "apr april", "may", "jun june", "jul july"),
    *("aug august", "sep sept september", "oct october", "nov november", "dec december"),
]
# In German, Dutch, French, Spanish, Portuguese and Italian.
_FOREIGN = [
    "januar jän jänner januari janv janvier ene enero janeiro gen gennaio",
    "februar februari févr février febrero fev fevereiro febbraio",
    "mär mrz märz mrt maart mars marzo março",
    "avr avril abr abril aprile",
    "mai mei mayo maio mag maggio",
    "juni juin junio junho giu giugno",
    "juli juil juillet julio julho lug luglio",
    "augustus août ago agosto",
    "septembre septiembre set setembro settembre",
    "okt oktober octobre octubre out outubro ott ottobre",
    "novembre noviembre novembro",
    "dez dezember déc décembre dic diciembre dezembro dicembre",
]
MONTHS = {
    name: number
    for names in (_ENGLISH, _FOREIGN)
    for number, own in enumerate(names, 1)
    for name in own.split()
}
# These are also words, or begin labels, as in SET 1 and AVR-2.
_DOUBTFUL_MONTHS = "abr ago avr gen giu lug mag mai mars mayo mei mrt ott out set"
SURE_MONTHS = [name for name in MONTHS if name not in _DOUBTFUL_MONTHS.split()]

FOREIGN_WEEKDAYS = [
    *("montag", "dienstag", "mittwoch", "donnerstag", "freitag", "samstag", "sonntag"),
    *("maandag", "dinsdag", "woensdag", "donderdag", "vrijdag", "zaterdag", "zondag"),
    *("lundi", "mardi", "mercredi", "jeudi", "vendredi", "samedi", "dimanche"),
    *("lunes", "martes", "miércoles", "jueves", "viernes", "sábado", "domingo"),
    *("segunda-feira", "terça-feira", "quarta-feira", "quinta-feira", "sexta-feira"),
    *("lunedì", "martedì", "mercoledì", "giovedì", "venerdì", "sabato", "domenica"),
    *("mo", "di", "mi", "do", "fr", "sa", "so", "ma", "wo", "vr", "za", "zo"),
]

_ZONES_BY_OFFSET = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "PDT MST",
    -6: "MDT CST",
    -5: "CDT EST",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT ART BRT",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "BST CET MEZ WAT WEST",
    2: "CEST EET MESZ SAST",
    3: "EAT EEST MSK",
    5: "PKT",
    7: "ICT WIB",
    8: "AWST HKT MYT PHT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
# In minutes east of UTC.
ZONES = {
    name: int(60 * hours) for hours, names in _ZONES_BY_OFFSET.items() for name in names.split()
}
# Each has several offsets: IST is India's, Ireland's and Israel's, and ET has summer time.
VAGUE_ZONES = ["AST", "GST", "IDT", "IST", "ET", "CT", "MT", "PT"]
# CST is also China's, but not in the company of these.
AMERICAN_ZONES = {"EST", "EDT", "CDT", "MST", "MDT", "PST", "PDT"}
