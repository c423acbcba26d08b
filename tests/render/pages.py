"""Read the HTML report as a browser would."""

import re
from html.parser import HTMLParser
from pathlib import Path

from ncu_mcp.api.html_report import gather
from ncu_mcp.render.html.page import render_page
from tests.support import real

EXAMPLES = Path(__file__).parents[2] / "examples" / "reports"
ACTIVE_TAGS = {"script", "img", "image", "link", "iframe", "object", "embed", "form", "i"}


def html_report(session, report, **options):
    return render_page(gather(session, report, **options))


class Page(HTMLParser):
    """A page's tags, and the text of each section."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self._texts, self._section = html, [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag in ("header", "section", "footer"):
            self._section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        self._texts.setdefault(self._section, []).append(data)

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.handle_data(" ")

    def __contains__(self, section):
        return section in self._texts

    def __getitem__(self, section):
        return " ".join("".join(self._texts[section]).split())

    def assert_is_inert(self):
        assert not ACTIVE_TAGS & {tag for tag, _ in self.tags}
        attributes = [pair for _, attrs in self.tags for pair in attrs.items()]
        assert not [name for name, _ in attributes if name.startswith(("on", "src"))]
        ids = [value for name, value in attributes if name == "id"]
        assert len(ids) == len(set(ids))
        targets = [value for name, value in attributes if name.endswith("href")]
        targets += re.findall(r"url\((.*?)\)", self.html)
        assert set(targets) <= {f"#{name}" for name in ids}
        assert "@import" not in self.html
        assert not re.search("[\u202e\x1b]", self.html)
        (policy,) = [attrs["content"] for _, attrs in self.tags if "http-equiv" in attrs]
        assert policy.startswith("default-src 'none';")


def plain(sentence):
    """One of our sentences as the page's text has it, apart from a capital at its start."""
    return " ".join(sentence.replace("`", "").split())[1:]


def sample(name):
    return real.report(f"nvidia:{name}.ncu-rep")
