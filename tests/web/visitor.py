"""Someone who uses the web page, and finds things by their roles and labels."""

import subprocess
from pathlib import Path

from playwright.sync_api import expect
from processes import environment, program


class Visitor:
    def __init__(self, context, origin, address):
        self.page, self.faults, self._origin = context.new_page(), [], origin.rstrip("/")
        self.page.set_default_timeout(60_000)
        self.requests = []  # each as its method and its path
        self.page.on("pageerror", self.faults.append)
        self.page.on("console", self._check_message)
        self.page.on("request", self._check_request)
        self.go(address)

    def go(self, address):
        self.page.goto(f"{self._origin}/{address}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text)

    def drop(self, name, data):
        """And waits for the service's preview."""
        transfer = self.page.evaluate_handle(
            """([name, bytes]) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([new Uint8Array(bytes)], name));
                return transfer;
            }""",
            [name, list(data)],
        )
        self.page.dispatch_event("body", "drop", {"dataTransfer": transfer})
        expect(self.page.locator("form h2").first).to_have_text(name)
        expect(self.button("Sort")).to_be_visible()

    def choose(self, *paths):
        self.page.locator("input[type=file]").set_input_files(paths)

    def toggle_options(self):
        self.page.get_by_text("More options").click()

    def columns(self):
        return self.page.get_by_role("table", name="Preview").locator("th b")

    def message_beside(self, label):
        """The field must be marked, and be described by the message."""
        expect(self.field(label)).to_have_attribute("aria-invalid", "true")
        return self.page.locator(f"#{self.field(label).get_attribute('aria-describedby')}")

    def sent(self, method):
        return [path for own, path in self.requests if own == method]

    def submit(self):
        self.button("Sort").click()
        self.page.wait_for_url("**/#/jobs/*")

    def sort(self):
        self.submit()
        return self.download()

    def download(self):
        with self.page.expect_download() as saving:
            self.button("Download").click()
        return Path(saving.value.path()).read_bytes()

    def run_curl(self, folder, **variables):
        command = self.page.get_by_role("region", name="curl").locator("code").text_content()
        words, variables = [program("sh"), "-c", command], environment(NO_PROXY="*", **variables)
        return subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)

    def result_of_curl(self, folder, **variables):
        """The one file that the shown command makes."""
        before = set(folder.iterdir())
        self.run_curl(folder, **variables).check_returncode()
        (made,) = set(folder.iterdir()) - before
        return made.read_bytes()

    def _check_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _check_request(self, request):
        self.requests.append((request.method, request.url.removeprefix(self._origin)))
        if not request.url.startswith(f"{self._origin}/"):
            self.faults.append(request.url)
