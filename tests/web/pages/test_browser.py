"""The dashboard in real Chromium."""

import re
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from hexrig_cli.embedded.serving import listen, serving
from hexrig_web.pages.sign_in import sign_in_link
from tests.end_to_end.fixtures import TOKEN
from tests.service.fixtures import Bench
from tests.waiting import PATIENCE_S
from tests.web import busy_lab
from tests.web.chromium import PATIENCE_MS, chromium, is_wider_than_window, serious_findings, watched_page

pytestmark = pytest.mark.real
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Phones, sweeps and hostile names, which the real lab has none of."""
    with closing(Bench(tmp_path_factory.mktemp("served"))) as bench, listen("127.0.0.1", 0) as listener:
        busy, url = busy_lab.fill(bench), f"http://127.0.0.1:{listener.getsockname()[1]}"
        with serving(bench.service, listener, threading.Event()):
            yield url, sign_in_link(bench.service, url), busy


@pytest.fixture
def page(browser, served):
    url, link, _ = served
    with watched_page(browser, url) as page:
        page.goto(link)
        expect(page).to_have_url(f"{url}/")
        yield page


def test_job_is_submitted_watched_and_followed_to_a_real_failures_cause(browser, lab):
    with watched_page(browser, lab.url) as page:
        page.goto("/ui/jobs")
        assert serious_findings(page) == []
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Submit a job").click()
        page.get_by_label("Cases").fill("op/add/rank6\nreport/conv-leaky-relu-fusion")
        page.get_by_label("fp16", exact=True).uncheck()
        page.get_by_role("button", name="Submit").click()

        expect(page.locator("#job-state")).to_contain_text(re.compile("queued|running|finished"))
        page.evaluate("window.wasNotReloaded = true")
        expect(page.locator("#job-state")).to_have_text(
            re.compile(r"finished\s*2 of 2 cells"), timeout=PATIENCE_S * 1000
        )
        assert page.evaluate("window.wasNotReloaded")
        assert serious_findings(page) == []

        page.locator(".matrix a.pass").click()
        after = page.get_by_role("group", name="After the HTP compiler")
        expect(after.locator("g.fused .label")).to_contain_text(["ConvLayer"])
        assert serious_findings(page) == []

        page.get_by_role("link", name="Overview").click()
        cause = page.locator("section", has_text="What is broken").locator("a.reason").first
        reason = cause.inner_text()
        cause.click()
        expect(page.locator(".banner .sentence")).to_have_text(reason)

        page.get_by_role("link", name="Overview").click()
        page.get_by_role("searchbox").fill("op/add/rank6")
        page.keyboard.press("Enter")
        page.locator(".matrix a.fallback").first.click()
        expect(page.locator("#diagnosis mark").first).to_contain_text("has incorrect Rank 6")
        expect(page.locator(".graph g.cpu .label")).to_have_text("add")
        assert serious_findings(page) == []
        page.get_by_role("link", name="of the compile log").first.click()
        expect(page.locator(":target mark")).to_contain_text("has incorrect Rank 6")


def test_every_page_is_accessible_light_and_wide_and_dark_and_narrow(page, served):
    findings, too_wide = [], []
    for path in served[2].pages:
        page.emulate_media(color_scheme="light")
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(path)
        findings += serious_findings(page)
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 360, "height": 740})
        findings += serious_findings(page, ["color-contrast", "link-in-text-block", "scrollable-region-focusable"])
        too_wide += [path] * is_wider_than_window(page)
    assert (findings, too_wide) == ([], [])


def test_matrix_is_used_by_keyboard_and_each_view_is_an_address(page):
    page.goto("/ui/matrix?precision=fp16&executor=emulator")
    page.keyboard.press("/")
    page.keyboard.type("op/mul")
    expect(page.locator(".matrix tbody th")).to_have_count(3)

    page.locator("a.op").press("Enter")
    expect(page.locator(".matrix tbody th")).to_have_count(1)
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("op/mul")
    expect(page.locator("a.op")).to_have_attribute("aria-expanded", "false")

    page.locator("a.op").press("Enter")
    expect(page.locator(".matrix tbody th")).to_have_count(3)
    for key in ("ArrowRight", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("op/mul/scalar")
    expect(page.locator(".banner")).to_contain_text("SM8550")


def test_link_from_hexrig_up_can_act_until_sign_out_and_the_theme_stays(page, served):
    page.get_by_role("button", name="light and dark").click()
    page.goto(f"/ui/jobs/{served[2].job}#key=someone.else")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.get_by_role("button", name="Rerun failures").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#job-state")).to_contain_text("cancelled")

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    page.goto("/ui/matrix")
    expect(page.locator("h1")).to_have_text("Sign in")
