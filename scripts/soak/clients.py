"""A client that does what the manual says: it retries on a 503 or a broken connection."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from work import Case

PATIENCE_SECONDS = 300


class Client(httpx.Client):
    def __init__(self, url: str, api_key: str, lake: Path) -> None:
        """Shared jobs write into the `lake`."""
        headers = {"Authorization": f"Bearer {api_key}"}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False)
        self._lake = lake

    def run(self, key: str, case: Case) -> str:
        """What became of the job. Anything that breaks a promise is a FAULT."""
        headers = {"Idempotency-Key": key}
        if case.is_shared:
            case = case._replace(options=case.options | {"destination": str(self._lake / key)})
        if case.is_dataset:
            answer = self._submit_dataset(case, headers)
        else:
            request = {"files": {"file": (case.name, case.data)}, "params": case.options}
            answer = self._insist("POST", "/sort", headers=headers, **request)
        if answer.status_code != 202:
            return f"FAULT: refused with {answer.text}"
        url = answer.headers["Location"]
        is_canceled = case.cancels and self._insist("POST", f"{url}/cancel").is_success

        job, give_up = {"finished_at": None}, time.monotonic() + PATIENCE_SECONDS
        while not job["finished_at"]:
            answer = self._insist("GET", url, headers={"Prefer": "wait=10"})
            if answer.is_error or time.monotonic() > give_up:
                return f"FAULT: lost, as {answer.text}"
            job = answer.json()
        outcome = self._judge(job, case, is_canceled)
        self._insist("DELETE", url)
        shutil.rmtree(self._lake / key, ignore_errors=True)
        return outcome

    def has_room_for(self, size: int) -> bool:
        answer = self._insist("POST", "/datasets", json={"name": "room", "bytes": size})
        return answer.is_success and self._insist("DELETE", answer.headers["Location"]).is_success

    def _submit_dataset(self, case: Case, headers: dict[str, str]) -> httpx.Response:
        """No part is sent again once it was accepted, so the job is refused if one is lost."""
        new = {"name": case.name, "bytes": len(case.data)}
        answer = self._insist("POST", "/datasets", json=new, headers=headers)
        if answer.is_error:
            return answer
        url, dataset = answer.headers["Location"], answer.json()

        def send(number: int) -> None:
            start = number * dataset["part_bytes"]
            part = case.data[start : start + dataset["part_bytes"]]
            self._insist("PUT", f"{url}/parts/{number}", content=part)

        with ThreadPoolExecutor() as senders:
            list(senders.map(send, dataset["missing"]))
        options = case.options | {"dataset": dataset["id"]}
        answer = self._insist("POST", "/sort", json=options, headers=headers)
        self._insist("DELETE", url)  # while the job still needs it
        return answer

    def _judge(self, job: dict[str, Any], case: Case, is_canceled: bool) -> str:
        status, error = job["status"], job["error"] or {}
        retried = f", at attempt {job['attempts']}" * (job["attempts"] > 1)
        outcomes = [attempt["outcome"] for attempt in job["history"]]
        if job["name"] != case.name or len(outcomes) != job["attempts"] or None in outcomes:
            return f"FAULT: wrongly described, as {job}"
        if is_canceled or status == "canceled":
            return "canceled" if is_canceled and status == "canceled" else f"FAULT: {job}"
        if status == "succeeded" and case.is_shared and case.is_right:
            parts = sorted(Path(case.options["destination"]).iterdir())
            is_right = case.is_right(b"".join(part.read_bytes() for part in parts))
            workers = len(job["metrics"]["workers"])
            return f"right, by {workers} worker(s){retried}" if is_right else "FAULT: wrong parts"
        if status == "succeeded":
            result = self._insist("GET", job["result"]["url"]).content
            return f"right{retried}" if case.is_right and case.is_right(result) else "FAULT: wrong"
        may_have_lost_three = job["attempts"] >= 3 or case.is_shared
        if may_have_lost_three and "lost its worker 3 times" in error["detail"]:
            return "failed, having lost three workers"
        is_due = error["status"] == 422 and not case.is_right
        return f"bad input, refused{retried}" if is_due else f"FAULT: {error['detail']}"

    def _insist(self, method: str, url: str, **options: Any) -> httpx.Response:
        give_up = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < give_up:
            with suppress(httpx.TransportError):
                if (answer := self.request(method, url, **options)).status_code != 503:
                    return answer
            time.sleep(0.5)
        raise TimeoutError(f"The service did not come back for {method} {url}.")
