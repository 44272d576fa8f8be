"""What a reader of the page sees and does."""

from playwright.sync_api import expect


def titles(page):
    return page.locator(".entry:visible .title").all_inner_texts()


def expect_titles(page, expected):
    expect(page.locator(".entry:visible .title")).to_have_text(expected)


def entry(page, title):
    return page.locator(".entry").filter(has=page.locator(".title").get_by_text(title, exact=True))


def box(page, name):
    return page.locator(f".box[title^='{name} (']")


def rows(locator):
    return [" ".join(text.split()) for text in locator.locator(".timeline li").all_inner_texts()]


def expect_in_view(locator):
    """In the window, and not under the toolbar."""
    locator.page.wait_for_function(
        """(element) => {
            const { top, bottom } = element.getBoundingClientRect();
            return top >= document.querySelector(".tools").getBoundingClientRect().bottom - 1 && bottom <= innerHeight;
        }""",
        arg=locator.element_handle(),
    )


def tab_to(locator, key="Tab"):
    for _ in range(80):
        locator.page.keyboard.press(key)
        if locator.evaluate("(element) => element === document.activeElement"):
            assert locator.evaluate("(element) => getComputedStyle(element).outlineStyle") == "solid"
            return
    raise AssertionError(f"{key} never reaches {locator}")
