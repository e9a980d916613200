"""A reader's terminal: one bash that keeps its variables and its background jobs."""

import contextlib
import itertools
import os
import re
import select
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import httpx
from processes import environment, eventually, program, unused_port

_PORT = re.compile(r"(localhost:|127\.0\.0\.1:|(?:--port|_PORT|listen-address)[ =]:?)(\d+)")
_SERVE = re.compile(r"^(\w+=\S+ )*gpusort serve\b(?!.*--help)")


class Terminal(contextlib.ExitStack):
    def __init__(self, folder, home):
        super().__init__()
        self._home, self._count = home, itertools.count()
        self._ports, self._serve_pid = defaultdict(unused_port), None
        self._background = {}  # the pids of what must keep running, and where each one logs
        (home / ".curlrc").write_text("fail-with-body\nshow-error\n")
        variables = environment(
            PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            CURL_HOME=home,
            XDG_DATA_HOME=home,
            CUDA_VISIBLE_DEVICES="",
            GPUSORT_HTTP_PORT=self._ports["8000"],
        )
        self._bash = self.enter_context(
            subprocess.Popen(
                [program("bash"), "-u", "-o", "pipefail"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=folder,
                env=variables,
                start_new_session=True,
            )
        )
        self.callback(os.killpg, self._bash.pid, signal.SIGKILL)  # its workers go with a service

    def on_own_ports(self, text):
        """Each port that the text names becomes a free one. If it calls a service before the page
        has started one, it gets one."""
        if ":8000" in text and self._serve_pid is None:
            self.run("gpusort serve --devices cpu:2")
        return _PORT.sub(lambda found: f"{found[1]}{self._ports[found[2]]}", text)

    def run(self, command):
        """`gpusort serve` runs as if in another terminal, and takes the last one's place."""
        is_serve = _SERVE.match(command)
        stays = is_serve or command.endswith("&")
        if is_serve and self._serve_pid:
            self._type(f"kill {self._serve_pid}; wait {self._serve_pid}")
            del self._background[self._serve_pid]
        typed = self.on_own_ports(command)
        if not stays:
            return self._type(typed)[0]
        outcome, log = self._type(f"{typed.removesuffix('&')} &\necho $!")
        pid = int(outcome.stdout.split()[-1])
        self._background[pid] = log
        if is_serve:
            self._serve_pid = pid
            self.wait_for("/healthz" if "--workers 0" in command else "/readyz")
        return outcome

    def wait_for(self, route):
        if self._serve_pid:
            url = f"http://127.0.0.1:{self._ports['8000']}{route}"
            with httpx.Client(trust_env=False) as http:
                eventually(lambda: self._all_run() and http.get(url).is_success)

    def _all_run(self):
        for pid, log in self._background.items():
            assert Path(f"/proc/{pid}").exists(), log.read_text()
        return True

    def _type(self, command):
        script, out, err = (self._home / str(next(self._count)) for _ in range(3))
        script.write_text(command)
        print(f". '{script}' </dev/null >'{out}' 2>'{err}'; echo $?", file=self._bash.stdin)
        self._bash.stdin.flush()
        assert select.select([self._bash.stdout], [], [], 180)[0], f"{command} does not end"
        status = self._bash.stdout.readline()
        printed = [file.read_text(errors="replace") for file in (out, err)]
        assert status, f"{command} ended the shell: {printed}"
        return subprocess.CompletedProcess(command, int(status), *printed), err


def commands_in(script):
    """A command has as many lines as it takes for bash to find it whole."""
    command = ""
    for line in script.replace("\\\n", " ").splitlines():
        command += line + "\n"
        check = subprocess.run([program("bash"), "-n"], input=command.encode(), capture_output=True)
        if not check.stderr:
            if bare := re.sub(r"(^|\s{2,})# .*", "", command).strip():
                yield bare
            command = ""
    assert not command, f"{command} is not a whole command"
