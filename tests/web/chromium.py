"""Real Chromium, installed if there is none, and pages that remember what went wrong in them."""

import platform
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from tests.servers.programs import can_use_apt, from_apt

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Only so that a hang ends.
PATIENCE_MS = 120_000


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        program = _installed(playwright) or _install(playwright)
        with playwright.chromium.launch(executable_path=program, args=FLAGS) as browser:
            yield browser


def _installed(playwright):
    own = playwright.chromium.executable_path
    on_path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return on_path or (own if Path(own).exists() else None)


def _install(playwright):
    # Ubuntu's package only installs a snap, which a container can't run.
    if can_use_apt() and platform.freedesktop_os_release()["ID"] == "debian":
        from_apt("chromium")
    else:
        options = ["--no-shell", *["--with-deps"] * can_use_apt()]
        subprocess.run([sys.executable, "-m", "playwright", "install", *options, "chromium"], check=False)
    program = _installed(playwright)
    assert program, "put Chromium on the PATH; it could not be installed"
    return program


@contextmanager
def watched_page(browser, url):
    """It fails if the console shows an error, or if anything is asked of another site."""
    with browser.new_context(base_url=url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults = context.new_page(), []
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: None if request.url.startswith(url) else faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog))
        yield page
        assert not faults, faults


def serious_findings(page, rules=None):
    """Axe's, by all its rules unless some are named."""
    options = {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {})
    return [
        (page.url, found["id"], node["html"][:200], node["failureSummary"])
        for found in Axe().run(page, options=options).response["violations"]
        if found["impact"] in ("serious", "critical")
        for node in found["nodes"][:2]
    ]


def is_wider_than_window(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
