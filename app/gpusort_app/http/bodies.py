"""The two forms of a dataset in a request: the body itself, or multipart parts."""

import json
from collections.abc import Callable, Mapping
from typing import Protocol

from fastapi import HTTPException
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from gpusort.errors import OptionError
from gpusort.formats import HEAD_BYTES, choose_format, packing_of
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
    if media_type.strip() != b"multipart/form-data":
        upload.media_type = content_type or ""
        return _RawBody(spec, upload)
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
        if not upload.inputs:
            upload.begin_file("the upload")
        size_before = upload.size
        upload.write(chunk)
        name = upload.inputs[0].name
        if size_before < HEAD_BYTES <= upload.size and not packing_of(
            self._spec, upload.head, name
        ):
            # Refuse now, not gigabytes later.
            choose_format(self._spec, upload.head, name, upload.media_type)

    def finish(self) -> SortSpec:
        self.write(b"")  # an empty body is a file too
        return self._spec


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
        if not self._upload.inputs:
            raise OptionError("There is no dataset. Send it in a part named 'file'.")
        return parse_spec(self._options)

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
        options = _parse_object(self._spec_json)
        self._spec_json = None
        if repeated := options.keys() & self._options.keys():
            raise OptionError(f"The option {min(repeated)!r} is given twice. Give it once.")
        self._options |= options
        parse_spec(self._options)  # refuse now, if the files are still to come

    def _end(self) -> None:
        self._complete = True


def _appending_to(buffer: bytearray) -> Callable[[bytes, int, int], None]:
    return lambda data, start, end: buffer.extend(data[start:end])


def _parse_object(text: bytearray) -> dict[str, object]:
    cure = 'Send an object such as {"descending": true}.'
    try:
        options = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"The part 'spec' is not JSON: {error}. {cure}") from None
    if not isinstance(options, dict):
        raise OptionError(f"The part 'spec' is not a JSON object. {cure}")
    return options


def _malformed(reason: str) -> HTTPException:
    return HTTPException(
        400,
        f"The multipart body is malformed: {reason}. Let your client build it, as curl -F does.",
    )
