"""The forms of a request's body: the data itself, multipart parts, or options in JSON."""

import json
from collections.abc import Callable, Mapping
from typing import Protocol

from fastapi import HTTPException
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from gpusort.errors import OptionError
from gpusort.formats import HEAD_BYTES, choose_format, compression_of
from gpusort.jobs.record import UNNAMED_UPLOAD
from gpusort.spec import SortSpec, parse_spec
from gpusort_app.http.upload import Upload

MAX_SPEC_BYTES = 64 << 10


class Body(Protocol):
    """Takes a body chunk by chunk, and fills an upload. Both methods block."""

    def write(self, chunk: bytes) -> None: ...

    def finish(self) -> SortSpec:
        """The job's options, now that all are known."""
        ...


def open_body(content_type: str | None, options: Mapping[str, object], upload: Upload) -> Body:
    """Refuses bad options before any of the body is read."""
    spec = parse_spec(options)
    media_type, parameters = parse_options_header(content_type)
    if (media_type := media_type.strip().lower()) != b"multipart/form-data":
        upload.media_type = content_type or ""
        raw = _RawBody(spec, upload)
        return _JsonBody(options, raw) if media_type == b"application/json" else raw
    if not parameters.get(b"boundary"):
        raise _malformed("its Content-Type has no boundary")
    try:
        return _MultipartBody(parameters[b"boundary"], options, upload)
    except FormParserError as error:
        raise _malformed(str(error)) from None


class _RawBody:
    def __init__(self, spec: SortSpec, upload: Upload) -> None:
        self._spec = spec
        self._upload = upload

    def write(self, chunk: bytes) -> None:
        upload = self._upload
        if self._spec.names_its_input:
            if chunk:
                raise _both()
            return
        if not upload.inputs:
            upload.begin_file(UNNAMED_UPLOAD)
        size_before = upload.size
        upload.write(chunk)
        name = upload.inputs[0].name
        if size_before < HEAD_BYTES <= upload.size and not compression_of(
            self._spec, upload.head, name
        ):
            # Refuse now, not gigabytes later.
            choose_format(self._spec, upload.head, name, upload.media_type)

    def finish(self) -> SortSpec:
        self.write(b"")  # an empty body is a file too
        return self._spec


class _JsonBody:
    """An object is the options. Anything else, such as an array or JSON Lines, is data."""

    def __init__(self, options: Mapping[str, object], raw: _RawBody) -> None:
        self._options, self._raw = options, raw
        self._held: bytes | None = b""  # while it may yet be options

    def write(self, chunk: bytes) -> None:
        if self._held is not None:
            self._held = chunk = self._held + chunk
            if len(chunk) <= MAX_SPEC_BYTES:
                return
            self._held = None
        self._raw.write(chunk)

    def finish(self) -> SortSpec:
        held = self._held or b""
        if held.lstrip().startswith(b"{") and self._options.get("format") not in ("jsonl", "lines"):
            spec = parse_spec(_with_options(self._options, held, "The body"))
            if not spec.names_its_input:
                raise OptionError(
                    "A JSON object is read as the options, and these have no source or dataset. "
                    "Add one, or send data: a JSON array, or JSON Lines with format=jsonl."
                )
            return spec
        self._raw.write(held)
        return self._raw.finish()


class _MultipartBody:
    """File data goes from the socket's chunks straight to its file, with no copy in between."""

    def __init__(self, boundary: bytes, options: Mapping[str, object], upload: Upload) -> None:
        self._options: dict[str, object] = dict(options)
        self._upload = upload
        self._header_name = bytearray()
        self._header_value = bytearray()
        self._headers: dict[bytes, bytes] = {}  # of the part that is beginning
        self._spec_json: bytearray | None = None  # while a spec part is being read
        self._has_spec = self._complete = False
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": _appending_to(self._header_name),
                "on_header_value": _appending_to(self._header_value),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._take_data,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise _malformed(str(error)) from None

    def finish(self) -> SortSpec:
        if not self._complete:
            raise _malformed("it ends before its closing boundary")
        spec = parse_spec(self._options)
        if spec.names_its_input and self._upload.inputs:
            raise _both()
        if not (spec.names_its_input or self._upload.inputs):
            raise OptionError("There is no data. Send it in a part named 'file'.")
        return spec

    def _end_header(self) -> None:
        if (name := bytes(self._header_name.lower())) in (b"content-disposition", b"content-type"):
            self._headers[name] = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def _begin_part(self) -> None:
        headers, self._headers = self._headers, {}
        _, parameters = parse_options_header(headers.get(b"content-disposition"))
        name = parameters.get(b"name", b"").decode(errors="replace")
        if name == "file":
            if not self._upload.inputs:
                self._upload.media_type = headers.get(b"content-type", b"").decode("latin-1")
            file_name = parameters.get(b"filename", b"").decode(errors="replace")
            self._upload.begin_file(file_name or f"file {len(self._upload.inputs) + 1}")
        elif name == "spec":
            if self._has_spec:
                raise OptionError("There are two parts named 'spec'. Put all options in one.")
            self._has_spec = True
            self._spec_json = bytearray()
        else:
            raise OptionError(
                f"Unknown part {name!r}. Send data in parts named 'file', "
                "and options in the query or as JSON in a part named 'spec'."
            )

    def _take_data(self, data: bytes, start: int, end: int) -> None:
        if self._spec_json is None:
            self._upload.write(memoryview(data)[start:end])
            return
        self._spec_json += data[start:end]
        if len(self._spec_json) > MAX_SPEC_BYTES:
            raise HTTPException(
                413, f"The part 'spec' is over {MAX_SPEC_BYTES} bytes. Data goes in 'file'."
            )

    def _end_part(self) -> None:
        if self._spec_json is None:
            return
        self._options = _with_options(self._options, bytes(self._spec_json), "The part 'spec'")
        self._spec_json = None
        parse_spec(self._options)  # refuse now, if the files are still to come

    def _end(self) -> None:
        self._complete = True


def _appending_to(buffer: bytearray) -> Callable[[bytes, int, int], None]:
    return lambda data, start, end: buffer.extend(data[start:end])


def _with_options(given: Mapping[str, object], text: bytes, what: str) -> dict[str, object]:
    cure = 'Send an object such as {"descending": true}.'
    try:
        options = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{what} is not JSON: {error}. {cure}") from None
    if not isinstance(options, dict):
        raise OptionError(f"{what} is not a JSON object. {cure}")
    if repeated := options.keys() & given.keys():
        raise OptionError(f"The option {min(repeated)!r} is given twice. Give it once.")
    return {**given, **options}


def _both() -> OptionError:
    return OptionError("The request has both data and a source or dataset. Send only one of them.")


def _malformed(reason: str) -> HTTPException:
    return HTTPException(
        400,
        f"The multipart body is malformed: {reason}. Let your client build it, as curl -F does.",
    )
