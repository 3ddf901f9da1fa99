"""The console's pages, used as a browser without JavaScript would use them."""

import html
import re

from hullwatch.console.app import create_app
from tests.console.office import ZEEK

TOKEN = "a token for the tests"


class Analyst:
    def __init__(self, folder, pipeline=ZEEK, brokers=None):
        self.client = create_app(pipeline, folder, brokers, TOKEN).test_client()
        self.open(f"/?token={TOKEN}")

    def open(self, url, status=200):
        return self._arrive(self.client.get(url, follow_redirects=True), status)

    def press(self, key, status=200, **typed):
        element = re.search(rf'<(a|button|input) [^>]*data-key="{re.escape(key)}"[^>]*>', self.html)
        attributes = {name: html.unescape(value) for name, value in re.findall(r'(\w+)="([^"]*)"', element[0])}
        if element[1] == "a":
            return self.open(attributes["href"])
        forms = list(re.finditer(r'<form method="post" action="([^"]*)"><input [^>]*value="(\w+)"', self.html))
        form = forms[-1] if key == "b" else [form for form in forms if form.start() < element.start()][-1]
        fields = {"proof": form[2], attributes.get("name", ""): attributes.get("value", "")} | typed
        return self._arrive(self.client.post(html.unescape(form[1]), data=fields, follow_redirects=True), status)

    def rows(self):
        return [_words(row) for row in re.findall(r"<li>(.*?)</li>", self.html, re.DOTALL)]

    def _arrive(self, response, status):
        assert response.status_code == status, response.text
        if status == 200:
            self.html = response.text
        return _words(response.text)


def _words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r">\s*<", "> <", markup))).split())
