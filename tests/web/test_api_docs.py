"""/docs, which must call no other host: `visit` sees to that."""

from playwright.sync_api import expect


def test_a_file_is_sorted_from_the_form_as_it_comes(visit, service):
    visitor = visit(service, "docs#/Jobs/sort")
    page = visitor.page
    page.get_by_role("button", name="Try it out").click()
    page.get_by_placeholder("by", exact=True).fill("price")
    page.get_by_placeholder("prefer", exact=True).fill("wait=50")
    stock = {"name": "stock.csv", "mimeType": "text/csv", "buffer": b"item,price\nnut,10\nbolt,9\n"}
    page.locator("input[type=file]").set_input_files(stock)
    with page.expect_response("**/sort?*") as answer:
        visitor.button("Execute").click()

    assert answer.value.status == 200, answer.value.text()
    expect(page.locator(".live-responses-table")).to_contain_text("succeeded")
    result = service.get(answer.value.json()["result"]["url"])
    assert result.content == b"item,price\nbolt,9\nnut,10\n"
