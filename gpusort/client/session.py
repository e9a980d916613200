"""Requests to one service: which failures are worth another try, and what the others raise."""

import logging
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import httpx

from gpusort.errors import OptionError, ServiceError

log = logging.getLogger(__name__)

SYNCING_TIMEOUT = httpx.Timeout(60, connect=10, read=900)  # an upload is synced before its answer

_PASSING_STATUSES = (408, 429, 502, 503, 504)
_UNREACHED = (httpx.ConnectError, httpx.ConnectTimeout)
_PAUSES = (0.05, 2.0)  # the least and the most, between tries
_FIRST_CONTACT_SECONDS = 5  # time for a service to start, but not for a typing error to annoy
_TIMEOUT = httpx.Timeout(60, connect=10)


class Session:
    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        if api_key and not re.fullmatch("[!-~]+", api_key):
            raise OptionError("An API key is printable ASCII without spaces. Check what was given.")
        address = _address(url)
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.http = httpx.Client(base_url=address, headers=headers, timeout=_TIMEOUT)
        self.url = str(address.copy_with(userinfo=b""))
        self.retry_seconds, self.has_answered = retry_seconds, False

    def call(self, method: str, path: str, **request: Any) -> Any:
        """The JSON that answers a request, which must be safe to repeat."""
        retries = Retries(self)
        while True:
            with retries.attempt(), self.stream(method, path, **request) as answer:
                answer.read()
                try:
                    return answer.json()
                except ValueError:
                    raise self._foreign(answer) from None

    def delete(self, path: str) -> None:
        retries = Retries(self)
        try:
            while True:
                with retries.attempt(), self.stream("DELETE", path):
                    return
        except ServiceError as error:
            # After a try whose answer was lost, it is our own doing that nothing is there.
            if not (error.status == HTTPStatus.NOT_FOUND and retries.has_repeated):
                raise

    @contextmanager
    def stream(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        """One try. An answer that is no success raises HTTPStatusError."""
        with self.http.stream(method, path, **request) as answer:
            self.has_answered = True
            if not answer.is_success:
                answer.read()
            yield answer.raise_for_status()

    def explained(self, failure: httpx.HTTPError) -> Exception:
        """In the service's own words, where it has said any."""
        if not isinstance(failure, httpx.HTTPStatusError):
            return ServiceError(
                f"No answer from {self.url} ({str(failure).rstrip('.') or 'it hung up'}). "
                "Check the address, and that gpusort serve is running there."
            )
        answer = failure.response
        try:
            detail = answer.json()["detail"]
        except (ValueError, LookupError, TypeError):
            return self._foreign(answer)
        status = answer.status_code
        return OptionError(detail) if status == 422 else ServiceError(detail, status)

    def _foreign(self, answer: httpx.Response) -> ServiceError:
        return ServiceError(
            f"{self.url} answered {answer.status_code} {answer.reason_phrase}, but not as gpusort "
            "does. Check the address, and any proxy on the way.",
            answer.status_code,
        )


class Retries:
    """The tries of one request. They end once it has failed for the session's `retry_seconds`."""

    def __init__(self, session: Session) -> None:
        self._session, self.has_repeated = session, False
        self.reset()

    def reset(self) -> None:
        """The request has made headway, so it is owed the whole patience again."""
        self._failing_since: float | None = None
        self._pause = _PAUSES[0]

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Swallows a failure that may pass, after a pause. The caller then tries again."""
        try:
            yield
        except httpx.HTTPError as failure:
            error, pause = self._session.explained(failure), self._pause_after(failure)
            if pause is None:
                raise error from None
            log.info("Trying again in %.1f s: %s", pause, error)
            time.sleep(pause)
            self.has_repeated = True

    def _pause_after(self, failure: httpx.HTTPError) -> float | None:
        pause = self._pause * random.uniform(0.5, 1)  # so that clients do not return in step
        self._pause = min(2 * self._pause, _PAUSES[1])
        patience = self._session.retry_seconds
        if isinstance(failure, httpx.HTTPStatusError):
            if failure.response.status_code not in _PASSING_STATUSES:
                return None
            if (asked := failure.response.headers.get("Retry-After", "")).isdecimal():
                pause += int(asked)
        elif isinstance(failure, _UNREACHED) and not self._session.has_answered:
            patience = min(patience, _FIRST_CONTACT_SECONDS)
        self._failing_since = self._failing_since or time.monotonic()
        left = self._failing_since + patience - time.monotonic()
        return min(pause, left) if left > 0 else None


def _address(url: str) -> httpx.URL:
    """As with curl, the scheme may be left out."""
    cure = "Write it like http://localhost:8000."
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
    except (httpx.InvalidURL, UnicodeError) as error:
        raise OptionError(f"The service's address is malformed ({error}). {cure}") from None
    if address.scheme not in ("http", "https") or not address.host or (address.port or 0) >> 16:
        raise OptionError(f"The service's address is not one for HTTP. {cure}")
    return address
