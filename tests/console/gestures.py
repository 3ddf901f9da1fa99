"""What an analyst does in a browser."""

from urllib.parse import urljoin

from playwright.sync_api import expect


def visit(page, path):
    return page.goto(urljoin(page.url, path))


def ask(page, key):
    """Press a key on its own, and wait until its question takes an answer."""
    page.keyboard.press("Escape")
    page.keyboard.press(key)
    expect(page.locator("#agree")).to_be_focused()
    return page.locator("dialog")


def agree(page):
    page.locator("#agree").click()
    expect(page.locator("dialog")).to_be_hidden()


def shows(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)
