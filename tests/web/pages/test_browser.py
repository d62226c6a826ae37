"""The dashboard in real Chromium."""

import csv
import re
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from hexrig_cli.embedded.serving import listen, serving
from hexrig_web.pages.sign_in import sign_in_link
from tests.end_to_end.fixtures import TOKEN
from tests.service.fixtures import ADMIN_TOKEN, Bench
from tests.waiting import PATIENCE_S
from tests.web import busy_lab
from tests.web.chromium import PATIENCE_MS, chromium, is_wider_than_window, serious_findings, watched_page

pytestmark = pytest.mark.real
expect.set_options(timeout=PATIENCE_MS)
IS_FOCUS_UNCOVERED = """() => {
    const box = document.activeElement.getBoundingClientRect();
    const seen = [box.left + 2, box.right - 2].map((x) => document.elementFromPoint(x, box.top + 9));
    return seen.every((each) => document.activeElement.contains(each));
}"""
SEARCH_AND_EXPORT = """() => {
    const search = document.querySelector("[type=search]");
    search.value = "mul/same-shape";
    search.dispatchEvent(new Event("input", { bubbles: true }));
    document.getElementById("export-csv").click();
}"""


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
        page.get_by_role("textbox", name="Cases").fill("op/add/rank6\nreport/conv-leaky-relu-fusion")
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
    page.get_by_role("button", name="Rerun 2 failed").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#job-state")).to_contain_text("cancelled")

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Sign in")
    page.goto("/ui/matrix")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_matrix_shows_a_reason_by_pointer_and_keyboard_and_keeps_the_focus_in_sight(page, served):
    mismatch = served[2].mismatch
    page.goto("/ui/matrix?sdk=all&precision=fp16&q=op/mul&ops=open")
    page.locator(f'tr.case a[href="/ui/results/{mismatch["id"]}"]').hover()
    expect(page.get_by_role("tooltip")).to_contain_text(mismatch["summary"])
    page.keyboard.press("Escape")
    expect(page.get_by_role("tooltip")).to_be_hidden()

    page.set_viewport_size({"width": 390, "height": 740})
    summary = page.locator("a.mismatch[data-in-place]").first
    summary.focus()
    expect(page.get_by_role("tooltip")).to_contain_text(mismatch["summary"])
    page.keyboard.press("Enter")
    expect(page.locator("a.op")).to_have_attribute("aria-expanded", "false")
    expect(summary).to_be_focused()
    for key in ["ArrowRight"] * 6 + ["ArrowLeft"] * 6:
        page.keyboard.press(key)
        assert page.evaluate(IS_FOCUS_UNCOVERED)


def test_focus_outlasts_a_refresh(page, served):
    page.goto(f"/ui/jobs/{served[2].troubled}")
    for target in (page.locator(".matrix td a").nth(4), page.get_by_role("button", name="Rerun all")):
        target.evaluate("element => { element.focus(); element.dataset.old = 1; received.clear() }")
        page.evaluate("update(location.href)")
        expect(target).not_to_have_attribute("data-old", "1")
        expect(target).to_be_focused()


def test_back_undoes_a_filter_and_a_tab_or_export_waits_for_it(page):
    page.goto("/ui/matrix?precision=fp16")
    page.get_by_label("SoC").first.select_option("SM8550")
    page.get_by_role("link", name="Ops × SDKs").click()
    expect(page).to_have_url(re.compile("across=sdk"))
    expect(page.locator("[name=soc]")).to_have_value("SM8550")
    page.get_by_label("Verdict").select_option("failing")
    expect(page).to_have_url(re.compile("verdict=failing"))
    page.go_back()
    expect(page.get_by_label("Verdict")).to_have_value("")
    expect(page.locator(".matrix")).to_contain_text("add")

    for path in ("/ui/matrix", "/ui/failures"):
        page.goto(path)
        with page.expect_download() as download:
            # In one turn of the script, so that the click surely comes before the filter has loaded.
            page.evaluate(SEARCH_AND_EXPORT)
        cases = {row["case"] for row in csv.DictReader(download.value.path().read_text().splitlines())}
        assert cases == {"op/mul/same-shape"}


def test_sides_are_picked_and_swapped_and_both_are_seen_on_a_phones_screen(page):
    page.set_viewport_size({"width": 390, "height": 740})
    page.goto("/ui/compare")
    base, candidate = (page.get_by_role("group", name=name) for name in ("Base", "Candidate"))
    base.get_by_label("SDK").select_option("sdk:2.51.0")
    base.get_by_label("Selector").fill("soc:SM8550")
    page.get_by_role("button", name="Swap").click()
    expect(candidate.get_by_label("SoC")).to_have_value("soc:SM8550")
    base.get_by_label("SDK").select_option("sdk:2.47.0")
    base.get_by_label("SoC").select_option("soc:SM8550")
    page.get_by_role("button", name="Compare").click()
    expect(page).to_have_url(re.compile(r"base=sdk:2.47.0,soc:SM8550&candidate=sdk:2.51.0,soc:SM8550$"))
    expect(page.locator("#advice h2")).to_have_text("Do not upgrade yet")
    box = page.locator(".sides a.mismatch").first.bounding_box()
    assert box["x"] + box["width"] < 390


def test_own_case_is_chosen_counted_kept_over_a_lost_session_and_submitted_once(page, served, tmp_path):
    (path := tmp_path / "größe.py").write_text("import torch  # é\r\n", encoding="utf-16")
    page.goto("/ui/jobs/new")
    page.get_by_text("Add a case of your own").click()
    page.get_by_label("A case file").set_input_files(path)
    expect(page.locator("output")).to_have_text("2 cells of 1 case")
    page.get_by_label("Name", exact=True).fill("only once")
    page.get_by_label("SM8550").check()
    expect(page.locator("output")).to_have_text("4 cells of 1 case")

    page.context.clear_cookies()
    page.get_by_role("button", name="Submit").click()
    page.get_by_label("Token").fill(ADMIN_TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_label("The case's text")).to_have_value(re.compile("import torch  # é"))
    expect(page.locator("output")).to_have_text("4 cells of 1 case")

    page.get_by_role("button", name="Submit").dblclick()
    expect(page.locator("#asked")).to_have_text("größe at fp16, 8a8w")
    page.goto("/ui/jobs?q=only once")
    expect(page.locator("#job-list tbody tr")).to_have_count(1)


def test_broken_case_is_edited_and_resubmitted(page, served):
    page.goto(f"/ui/results/{served[2].own_error['id']}")
    page.get_by_role("link", name="Edit and resubmit").click()
    expect(page.get_by_label("The case's text")).to_have_value(re.compile("our secret layer"))
    page.get_by_label("The case's text").fill("def (")
    expect(page.locator("output")).to_contain_text("The case's text: ")
    page.get_by_label("The case's text").fill("import torch  # mended")
    expect(page.locator("output")).to_have_text("1 cell of 1 case")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#asked")).to_contain_text(served[2].own_error["case"])


def test_scope_of_a_known_issue_is_shown_as_it_is_narrowed(page):
    page.goto("/ui/failures?q=run error&sdk=2.51.0")
    page.get_by_role("link", name=re.compile(r"^\d+ cells$")).click()
    total = int(page.locator("h1").inner_text().split()[0])
    expect(page.locator("output")).to_have_text(f"It covers {total} of the {total} cells listed here.")
    page.get_by_label("SM8750").uncheck()
    expect(page.locator("output")).to_contain_text(f"It covers {total * 2 // 3} of")
    page.get_by_role("link", name="Mark only this").first.click()
    expect(page.locator("output")).to_have_text("It covers 1 of the 1 cell listed here.")
