"""Drives the page in Chromium, and checks the files that each action leaves."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from helpers.review import MARKUP_NAME, TRUE_IDENTITIES, read_column, read_pairs, serve_review, write_run
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable_path:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def run():
    return write_run("run")


@contextmanager
def open_page(browser, url):
    """Fails on a console error, a script error, a native dialog, or a request outside `url`."""
    page = browser.new_page(viewport={"width": 1366, "height": 680}, permissions=["clipboard-read", "clipboard-write"])
    problems = []
    page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
    page.goto(url)
    page.wait_for_selector(".side")
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def page(browser, run):
    with serve_review(run) as client, open_page(browser, client.url) as page:
        yield page


@contextmanager
def wait_for_action(page):
    with page.expect_response("**/api/actions"):
        yield
    page.wait_for_selector("body[aria-busy=false]")


def press_action_key(page, key):
    with wait_for_action(page):
        page.keyboard.press(key)


def click_action(page, locator):
    with wait_for_action(page):
        locator.click()


def get_question_images(page):
    return sorted(map(int, page.locator(".side > .crop").evaluate_all("crops => crops.map(c => c.dataset.image)")))


def get_card(page, name):
    return page.locator("#cards .card").filter(has=page.get_by_role("heading", name=name, exact=True))


def get_crop(page, image):
    return page.locator(f"#cards [data-image='{image}']")


def show_identities(page):
    page.keyboard.press("2")
    page.wait_for_selector("#cards .card")


def test_three_truthful_answers_correct_all_errors_and_survive_a_reload(page, run):
    expected_pairs = set()
    for _ in range(3):
        first, second = get_question_images(page)
        is_same = TRUE_IDENTITIES[first] == TRUE_IDENTITIES[second]
        press_action_key(page, "s" if is_same else "d")
        expected_pairs.add((first, second, "same" if is_same else "different"))
        assert read_pairs(run) == expected_pairs
    names = [label or guess for label, guess in zip(read_column(run, "identity"), read_column(run, "guess"))]
    assert len(set(zip(names, TRUE_IDENTITIES))) == len(set(names[:-1])) == 6

    question = get_question_images(page)
    page.reload()
    expect(page.locator("#progress")).to_contain_text("3 answers · 3 corrections")
    page.wait_for_selector(".side")
    assert get_question_images(page) == question


def test_mouse_answers_skip_and_undo(page, run):
    question = get_question_images(page)
    for name, relation in (("Same", "same"), ("Different", "different"), ("Skip", None)):
        click_action(page, page.get_by_role("button", name=name))
        assert read_pairs(run) == ({(*question, relation)} if relation else set())
        assert get_question_images(page) != question
        click_action(page, page.get_by_role("button", name="Undo"))
        assert get_question_images(page) == question
        assert read_pairs(run) == set()
    expect(page.locator("#undo")).to_be_disabled()

    press_action_key(page, "f")
    press_action_key(page, "Control+z")
    press_action_key(page, "d")
    page.keyboard.press("3")
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    assert f"DATA.CONSTRAINTS_FILE {run}/constraints.csv" in page.evaluate("navigator.clipboard.readText()")


def test_identities_by_mouse(page, run):
    page.get_by_role("button", name="Identities").click()
    expect(page.locator("#cards h2")).to_have_text(["mixed", "left", "right", "clean", "ann", MARKUP_NAME])

    for name in ("left", "right"):
        get_card(page, name).get_by_role("checkbox").check()
    click_action(page, page.locator("#merge"))
    assert read_column(run, "guess")[:6] == ["left"] * 6

    for image in range(12, 18):
        get_crop(page, image).click()
    click_action(page, page.locator("#split"))
    assert read_column(run, "guess")[6:18] == ["mixed"] * 6 + ["new_0001"] * 6

    get_crop(page, 29).click()
    click_action(page, page.locator("#remove"))
    assert read_column(run, "guess")[29] == ""
    assert (24, 29, "different") in read_pairs(run)

    click_action(page, get_card(page, "mixed").get_by_role("button", name="Accept"))
    assert read_column(run, "identity")[6:18] == ["mixed"] * 6 + [""] * 6
    expect(page.locator("#cards h2").last).to_have_text("mixed")

    page.get_by_role("button", name="Unassigned 2").click()
    get_crop(page, 23).dblclick()
    expect(page.locator("#crop-details dd")).to_have_text(["door 3", "t23", f"{run}/crops/023.png"])
    expect(page.locator(".neighbor strong").first).to_have_text("clean")
    click_action(page, page.get_by_role("button", name="Move crop here").first)
    assert read_column(run, "guess")[23] == "clean"


def test_identities_by_keyboard(page, run):
    show_identities(page)
    for key in ("ArrowRight", "Space", "Shift+ArrowRight", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#selection")).to_contain_text("3 crops selected")
    press_action_key(page, "x")
    assert read_column(run, "guess")[6:18].count("") == 3
    press_action_key(page, "z")
    assert read_column(run, "guess")[6:18] == ["mixed"] * 12

    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#crop-identity")).to_have_text("left")
    expect(page.locator(".neighbor strong").first).to_have_text("right")
    for key in ("Escape", "i", "ArrowDown", "i"):
        page.keyboard.press(key)
    press_action_key(page, "m")
    assert set(read_column(run, "guess")[:6]) == {"left"}

    page.keyboard.press("/")
    page.keyboard.type("CLEA\n")
    expect(page.locator("#cards h2")).to_have_text(["clean"])
    expect(page.locator("#cards .crop").first).to_be_focused()
    press_action_key(page, "a")
    assert read_column(run, "identity")[18:23] == ["clean"] * 5
    page.keyboard.press("r")
    page.keyboard.type("ann")
    press_action_key(page, "Enter")
    expect(page.locator("#rename-dialog .error")).to_contain_text("already an identity named ann")
    page.keyboard.type(" <b>2</b>")
    press_action_key(page, "Enter")
    assert read_column(run, "identity")[18:23] == ["ann <b>2</b>"] * 5
    expect(page.locator("#toast")).to_have_text("Renamed clean to ann <b>2</b>")
    assert page.locator("b, img[src=x]").count() == 0


def test_selection_spans_pages_and_a_long_identity_expands(browser):
    identities = np.append(np.zeros(50, int), np.arange(1, 22))
    run = write_run("run", identities, ["mixed"] * 50 + [f"person {identity}" for identity in range(1, 22)])
    with serve_review(run) as client, open_page(browser, client.url) as page:
        show_identities(page)
        page.get_by_role("button", name="+8").click()
        expect(get_card(page, "mixed").locator(".crop")).to_have_count(50)
        get_crop(page, 0).click()
        page.keyboard.press("n")
        expect(page.locator("#cards h2")).to_have_text(["person 20", "person 21"])
        page.keyboard.press("i")
        click_action(page, page.get_by_role("button", name="Move into"))
        assert read_column(run, "guess")[0] == "person 20"
        page.keyboard.press("p")
        get_card(page, "person 1").locator(".crop").dblclick()
        click_action(page, page.get_by_role("button", name="Merge identities").first)
        expect(page.locator("#pager span")).to_have_text("1 to 20 of 21")


def test_second_tab_neither_loses_nor_repeats_actions(browser, run):
    with serve_review(run) as client, open_page(browser, client.url) as page:
        question = get_question_images(page)
        client.answer("different")
        press_action_key(page, "s")
        expect(page.locator("#toast")).to_contain_text("Another tab")
        assert read_pairs(run) == {(*question, "different")}
        assert get_question_images(page) != question

        show_identities(page)
        client.perform("accept", identities=[client.find_identity("ann")])
        click_action(page, get_card(page, "clean").get_by_role("button", name="Accept"))
        assert read_column(run, "identity")[18:30] == ["clean"] * 5 + [""] + ["ann"] * 6
        assert page.request.get(client.url.rsplit("/", 2)[0]).status == 403
