"""A local file for a job's result, which is published as a sort on this host would publish it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpusort.client.files import PathOrArray
from gpusort.errors import GpusortError
from gpusort.formats import format_by_suffix, result_format
from gpusort.formats.result_names import check_result_name
from gpusort.limits import Limits
from gpusort.spec import TEXT_FORMATS, parse_spec
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import open_draft
from gpusort.storage.place import Place
from gpusort.storage.sources import files_at


class ResultFile:
    def __init__(
        self,
        path: str | os.PathLike[str],
        uploads: Sequence[PathOrArray] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Before the `uploads` are sent, since the result may replace one of them."""
        overwrite = (options or {}).get("overwrite", True)
        self._destination = Destination.own(Path(path), parse_spec({"overwrite": overwrite}))
        files = [
            own for own in uploads if isinstance(own, str | os.PathLike) and Path(own).is_file()
        ]
        self._sources = [files_at(Place.of(file), os.fspath(file))[0] for file in files]
        if self._sources:
            self._check_name_early(options or {})

    def save(self, job: Mapping[str, Any], chunks: Iterable[bytes]) -> None:
        options, input_format = job["spec"], job["input"]["format"]
        spec = parse_spec({name: options[name] for name in ("output", "delimiter")})
        check_result_name(self._destination.name, input_format, spec, self._input_name(job))
        written = result_format(spec, input_format)
        with open_draft(self._destination, written, self._sources) as draft:
            with draft.next_file() as output:
                for chunk in chunks:
                    output.append(chunk)
            draft.compress(Limits())
            draft.publish()

    def _check_name_early(self, options: Mapping[str, Any]) -> None:
        try:
            spec = parse_spec(options)
            input_format = self._sources[0].format(spec)
        except GpusortError:
            return  # the service has the last word on the options and the data
        check_result_name(self._destination.name, input_format, spec, self._sources[0].name)

    def _input_name(self, job: Mapping[str, Any]) -> str:
        if self._sources:
            return self._sources[0].name
        if name := job["input"].get("name"):
            return str(name)
        # The upload had no name. Text that needed `format` may have had this one.
        name = self._destination.name
        is_text = job["spec"]["format"] in TEXT_FORMATS and format_by_suffix(name) in TEXT_FORMATS
        return name if is_text else ""
