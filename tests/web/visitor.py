"""Someone who uses the web page, and finds things by their roles and labels."""

import subprocess
from pathlib import Path

from playwright.sync_api import expect
from processes import environment, program


class Visitor:
    def __init__(self, context, origin, address):
        self.page, self.faults, self._origin = context.new_page(), [], origin.rstrip("/")
        self.page.set_default_timeout(60_000)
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

    def columns(self):
        return self.page.get_by_role("group", name="Columns").locator("b").all_text_contents()

    def sort(self):
        self.button("Upload and sort").click()
        self.page.wait_for_url("**/#/jobs/*")
        return self.download()

    def download(self):
        with self.page.expect_download() as saving:
            self.button("Download").click()
        return Path(saving.value.path()).read_bytes()

    def run_curl(self, folder, **variables):
        """The one file that the shown command makes."""
        command = self.page.get_by_role("region", name="curl").locator("code").text_content()
        before = set(folder.iterdir())
        words = [program("sh"), "-c", command]
        subprocess.run(words, cwd=folder, env=environment(NO_PROXY="*", **variables), check=True)
        (made,) = set(folder.iterdir()) - before
        return made.read_bytes()

    def _check_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _check_request(self, request):
        if not request.url.startswith(f"{self._origin}/"):
            self.faults.append(request.url)
