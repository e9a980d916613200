"""Binary formats that are not read, known by how they begin. As text they would be shuffled."""

import re

from gpusort.errors import InputError

_UNPACK = "Unpack it first: only gzip and zstd are read packed."
_CONVERT = "Convert it to Parquet, Arrow or CSV."
_FORMATS = {
    rb"BZh[1-9](1AY&|\x17rE8)": ("bzip2", _UNPACK),
    rb"\xfd7zXZ\0": ("xz", _UNPACK),
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": ("LZ4", _UNPACK),
    rb"\xff\x06\0\0sNaP": ("Snappy", _UNPACK),
    rb"7z\xbc\xaf\x27\x1c": ("7-Zip", _UNPACK),
    rb"PK(\x03\x04|\x05\x06|\x07\x08)": ("zip or Excel", "Unpack it, or save it as CSV."),
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": ("Excel or Office", "Save it as CSV."),
    rb"Obj\x01[\x00-\x1f]": ("Avro", _CONVERT),
    rb"\x89HDF\r\n\x1a\n": ("HDF5", _CONVERT),
}
# Text may begin with these letters too, as in ORCID or PARENT.
_BEGINNING_LIKE_WORDS = {
    rb"ORC": ("ORC", _CONVERT),
    rb"PARE": ("encrypted Parquet", "Decrypt it first."),
    rb"SQLite format 3\0": ("SQLite", _CONVERT),
}
# Text may hold NUL, escape codes, and the bytes that serve as delimiters: 1 and 28 to 31.
_CONTROL = re.compile(rb"[\x02-\x08\x0e-\x1a]")
_JUDGED_BYTES = 256
_ANY = re.compile(b"|".join(_FORMATS | _BEGINNING_LIKE_WORDS))


def refuse_unread_format(head: bytes, name: str) -> None:
    """A few bytes tell most of them, and more tell all."""
    if not _ANY.match(head):  # as for each of thousands of files
        return
    has_controls = _CONTROL.search(head, 0, _JUDGED_BYTES)
    for magic, (kind, cure) in (_FORMATS | (_BEGINNING_LIKE_WORDS if has_controls else {})).items():
        if re.match(magic, head):
            raise InputError(f"{name!r} is {kind} data, a binary format that is not read. {cure}")
