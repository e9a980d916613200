"""A local file for a job's result, which is published as a sort on this host would publish it."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpusort.client.files import Item
from gpusort.errors import GpusortError, OptionError
from gpusort.formats import format_by_suffix
from gpusort.formats.output import Output
from gpusort.formats.result_names import ResultForm, names_a_stream, settle_result
from gpusort.formats.sink import Sink
from gpusort.spec import OWN_CODECS, TABLE_FORMATS, TEXT_FORMATS, SortSpec, parse_spec
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import open_draft
from gpusort.storage.drafts.base import Target
from gpusort.storage.place import Place
from gpusort.storage.sources import files_at

_OF_THE_RESULT = ("output", "output_format", "compression", "delimiter")


def sent_form(job: Mapping[str, Any]) -> ResultForm:
    """What a download of the job's result holds."""
    return settle_result(_result_options(job), job["input"]["format"], "")[1]


def _result_options(job: Mapping[str, Any]) -> SortSpec:
    return parse_spec({option: job["spec"].get(option) for option in _OF_THE_RESULT})


class ResultFile:
    def __init__(
        self,
        path: str | os.PathLike[str],
        uploads: Sequence[Item] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Before the `uploads` are sent, since the result may replace one of them."""
        overwrite = (options or {}).get("overwrite", True)
        self._destination = Destination.own(Path(path), parse_spec({"overwrite": overwrite}))
        files = [
            own for own in uploads if isinstance(own, str | os.PathLike) and Path(own).is_file()
        ]
        self._sources = [files_at(Place.of(file), os.fspath(file))[0] for file in files]

    def implied_options(self, options: Mapping[str, Any], input_name: str) -> dict[str, Any]:
        """Those that the file's name stands for, since the service does not see it. It raises now,
        and not after the upload, if the name cannot be right."""
        name = self._destination.name
        try:
            spec = parse_spec(options)
            input_format = spec.implied_format or format_by_suffix(input_name)
            if self._sources:
                input_format = self._sources[0].format(spec)
        except GpusortError:
            return {}  # the service has the last word on the options and the data
        if input_format is None:  # as of a folder, which only the service can read
            named, is_open = (
                format_by_suffix(name),
                spec.output == "sorted" and not spec.output_format,
            )
            return {"output_format": named} if is_open and named in TABLE_FORMATS else {}
        settled, form = settle_result(spec, input_format, input_name, name)
        if settled.output_format is None:
            return {}
        # A codec within would contradict a name such as x.parquet.gz, which asks for one round it.
        if form.format in OWN_CODECS and settled.compression and not form.compression:
            return {"output_format": form.format, "compression": settled.compression}
        return {"output_format": form.format}

    def save(self, job: Mapping[str, Any], chunks: Iterable[bytes]) -> None:
        spec, input_format = _result_options(job), job["input"]["format"]
        sent, name = sent_form(job), self._destination.name
        settled, form = settle_result(spec, input_format, self._input_name(job), name)
        if form.format != sent.format:
            raise OptionError(
                f"The result is {sent.format}, but the name {name!r} says {form.format}. End it in "
                f"{sent.suffix}, or sort again with output_format={form.format}."
            )
        if sent.compression:  # the service has compressed it already
            form = form._replace(compression=None)
        with open_draft(Target(self._destination, form, self._sources)) as draft:
            with draft.next_file() as output:
                if sent.format == "arrow" != input_format and names_a_stream(name):
                    _append_as_stream(output, chunks, settled.compression)
                else:
                    for chunk in chunks:
                        output.append(chunk)
            draft.publish()

    def _input_name(self, job: Mapping[str, Any]) -> str:
        if self._sources:
            return self._sources[0].name
        if name := job["input"].get("name"):
            return str(name)
        # The upload had no name. Text that needed `format` may have had this one.
        name = self._destination.name
        is_text = job["spec"]["format"] in TEXT_FORMATS and format_by_suffix(name) in TEXT_FORMATS
        return name if is_text else ""


def _append_as_stream(output: Output, chunks: Iterable[bytes], codec: str | None) -> None:
    """The service does not see the name that asks for one, and sends an Arrow file."""
    import pyarrow as pa  # not before it is needed

    options = pa.ipc.IpcWriteOptions(compression=None if codec == "none" else codec)
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        sent = pa.ipc.open_file(file)
        with pa.ipc.new_stream(Sink(output.append), sent.schema, options=options) as writer:
            for number in range(sent.num_record_batches):
                writer.write_batch(sent.get_batch(number))
