"""Reads a page's links, ids and forms as a browser would."""

from collections import defaultdict
from html.parser import HTMLParser


class Markup(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.links, self.ids, self.forms = [], set(), {}
        self._form, self._select, self._textarea = defaultdict(list), None, None
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.ids.add(attrs.get("id"))
        if tag == "a":
            self.links.append(attrs["href"])
        elif tag == "form":
            self._form = self.forms[attrs["action"]] = defaultdict(list)
        elif (
            tag == "input"
            and "name" in attrs
            and ("checked" in attrs or attrs.get("type") not in ("checkbox", "radio"))
        ):
            self._form[attrs["name"]].append(attrs.get("value") or "")
        elif tag == "select":
            self._select = attrs["name"]
        elif tag == "option" and "value" in attrs and ("selected" in attrs or self._select not in self._form):
            self._form[self._select] = [attrs["value"]]
        elif tag == "textarea":
            self._textarea = attrs["name"]

    def handle_data(self, data):
        if self._textarea:
            self._form[self._textarea].append(data)

    def handle_endtag(self, tag):
        self._textarea = None


def form_fields(text, action):
    return dict(Markup(text).forms[action])
