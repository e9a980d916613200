import json
from datetime import datetime

from processes import SABOTAGE, Stack, eventually


def log_until(capfd, last_words):
    pieces = []
    eventually(lambda: pieces.append(capfd.readouterr().err) or last_words in "".join(pieces))
    return "".join(pieces).splitlines()


def test_json_lines_carry_the_job_through_the_api_and_the_worker(capfd, processes):
    service = processes.serve("--devices", "cpu:2", "--log-format", "json", **SABOTAGE)
    job_id = service.submit_named("bug@merge")
    lines = [json.loads(line) for line in log_until(capfd, "Failed")]
    assert all(datetime.fromisoformat(line["time"]).tzinfo for line in lines)

    own = {line["message"].split()[0]: line for line in lines if line.get("job_id") == job_id}
    assert own.keys() == {"Accepted:", "Attempt", "The", "Failed,"}
    assert own["Accepted:"]["pid"] == service.process.pid != own["Attempt"]["pid"]
    assert own["The"]["level"] == "error"
    assert own["The"]["traceback"].endswith("KeyError: 'an internal name'")


def test_each_process_has_its_own_format(capfd, processes):
    stack = Stack(processes)
    stack.add_worker(GPUSORT_LOG_FORMAT="json")
    job_id = stack.api.submit_named("keys")
    lines = log_until(capfd, "Succeeded")
    assert any(f" INFO Job {job_id}: Accepted: 8,128 bytes of npy" in line for line in lines)
    last = json.loads(next(line for line in lines if "Succeeded" in line))
    assert (last["job_id"], last["message"][:21]) == (job_id, "Succeeded: 1,000 rows")
