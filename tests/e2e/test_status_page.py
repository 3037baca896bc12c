"""The status page, in headless Chromium."""

import pytest
from harness import Crowd, wait_until
from harness.admin_api import DEVICES, join
from harness.browser import chromium
from selenium.webdriver.common.by import By

MARKUP = "<img src=x onerror=alert(1)><b>bold"


@pytest.fixture(scope="module")
def browser():
    with chromium("window-size=1400,900") as driver:
        yield driver


def texts(browser, selector):
    """Of the visible elements, read in one step because the page keeps changing."""
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter((each) => each.checkVisibility()).map((each) => each.textContent)"""
    return browser.execute_script(script, selector)


def wait_for(browser, selector, *expected):
    wait_until(lambda: texts(browser, selector) == list(expected), f"{expected} in {selector}")


def test_the_page_finds_and_kicks_a_session(browser, gateway, own):
    g = gateway({"listeners": [DEVICES]})
    own(Crowd()).join(g.address(), 120, lambda number: f"ID meter-{number}\n")
    g.wait_events(120, "open")
    target = join(g, MARKUP)
    browser.get(f"http://{g.admin_address}/")
    wait_for(browser, "#sessions-chart li", "devices121")
    assert texts(browser, "#tile-sessions, #state") == ["Ready", "121"]
    wait_until(lambda: len(texts(browser, "#sessions tr")) == 100)

    browser.find_element(By.ID, "search").send_keys("ONERROR")
    wait_for(browser, "#sessions .identity", MARKUP)
    assert texts(browser, "#sessions .time-left")[0].startswith(("9m", "10m"))
    wait_until(lambda: g.metric("idlegate_admin_event_streams") == 1)
    button = browser.find_element(By.CSS_SELECTOR, "#sessions button")
    button.click()
    assert (button.text, g.events("close")) == ("Confirm", [])
    button.click()

    target.read_to_end()
    assert g.wait_event("close", reason="kicked")["session"] == target.session
    wait_for(browser, "#sessions tr")
    wait_for(browser, "#closes-chart li", "kicked1")
    wait_until(lambda: f"{MARKUP} · kicked" in texts(browser, "#events .detail"))
    assert texts(browser, "main img") == []
    assert browser.get_log("browser") == []
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert {each["name"].split("/")[2] for each in loaded} == {g.admin_address}


def test_the_page_asks_for_the_token_and_shows_the_state(browser, gateway):
    g = gateway({"admin": {"token": "s3cret"}, "listeners": [DEVICES]})
    browser.get(f"http://{g.admin_address}/")
    wait_for(browser, "#state", "Signed out")
    browser.find_element(By.ID, "token").send_keys("wrong\n")
    wait_for(browser, "#sign-in-hint", "The gateway refused that token.")
    browser.find_element(By.ID, "token").send_keys("s3cret\n")
    wait_for(browser, "#state", "Ready")

    wait_until(lambda: g.metric("idlegate_admin_event_streams") == 1)
    with join(g, "a"):
        wait_for(browser, "#events b", "online", "open")
    g.admin("POST", "/drain")
    wait_for(browser, "#state", "Not ready")
    assert g.stop() == 0
    wait_for(browser, "#state", "No answer")
