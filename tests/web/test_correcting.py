"""Mistakes, and the way back from them, in Chromium."""

from playwright.sync_api import expect

DUE = b"due,item\n01/02/2024,nut\n02/01/2024,bolt\n"
NARROW = {"width": 360, "height": 560}


def test_a_failed_job_returns_to_the_form_without_a_new_upload(visit, service):
    visitor = visit(service)
    visitor.drop("due.csv", DUE)
    visitor.button("due").click()
    visitor.field("Direction of due").select_option("desc")
    visitor.submit()
    visitor.sees("Say which with “Date format”")

    visitor.page.reload()  # after which the browser no longer has the file
    visitor.button("Edit and sort again").click()
    message = visitor.message_beside("Date format")
    expect(message).to_contain_text("reads two ways")
    expect(message).to_be_in_viewport()
    expect(visitor.field("Date format")).to_be_focused()
    visitor.field("Date format").fill("%m/%d/%Y")
    assert visitor.sort() == b"due,item\n02/01/2024,bolt\n01/02/2024,nut\n"
    assert len(visitor.sent("PUT")) == 1


def test_advice_about_a_key_is_in_the_forms_words(visit, service):
    visitor = visit(service)
    visitor.drop("odd.csv", b"unit price,k\n2,a\n10,a\nfirst_year by=k:text,a\n")
    visitor.button("k").click()
    visitor.field("Comparison of k").select_option("text")
    visitor.button("unit price").click()
    visitor.submit()
    visitor.sees("The job failed")

    visitor.page.get_by_role("link", name="Sort", exact=True).click()
    message = visitor.page.get_by_role("region", name="Sort by").get_by_role("alert")
    expect(message).to_contain_text("'first_year by=k:text' in column 'unit price' is not a number")
    expect(message).to_contain_text("with the comparison “As text” for unit price.")
    visitor.field("Comparison of unit price").select_option(label="As text")
    assert visitor.sort().splitlines()[1] == b"10,a"


def test_a_mistake_or_a_refusal_comes_into_view_with_the_focus(visit, service):
    visitor = visit(service, viewport=NARROW)
    visitor.drop("due.csv", DUE)
    visitor.button("item").click()
    visitor.toggle_options()

    def is_refused(label, value, words):
        visitor.field(label).fill(value)
        visitor.toggle_options()
        visitor.button("Sort").click()
        expect(visitor.field(label)).to_be_focused()
        expect(visitor.field(label)).to_be_in_viewport()
        expect(visitor.message_beside(label)).to_contain_text(words)
        expect(visitor.message_beside(label)).to_be_in_viewport(ratio=1)
        visitor.field(label).clear()

    for count in ("1.000", "-1", "1e3", "ten"):
        is_refused("Rows to keep", count, "takes a whole number")
    assert visitor.sent("POST") == ["/datasets"]
    is_refused("Job name", "x" * 300, "No job was made")

    refusal = {"status": 429, "json": {"detail": "The queue is full."}}
    visitor.page.route("**/sort", lambda route: route.fulfill(**refusal))
    visitor.button("Sort").click()
    message = visitor.page.get_by_role("alert").filter(has_text="The queue is full.")
    expect(message).to_be_focused()
    expect(message).to_be_in_viewport(ratio=1)
