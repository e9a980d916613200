import pytest
from playwright.sync_api import expect, sync_playwright
from processes import program
from visitor import Visitor

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    # Not for the session: while Playwright runs, no other test could start an event loop.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a service's page. No script may fail, break the policy, or call another host."""
    visitors = []

    def visit(service, address="", **options):
        visitors.append(Visitor(browser.new_context(**options), str(service.base_url), address))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.page.context.close()
        assert not visitor.faults
