"""The page at `/`, in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from .. import topics
from ..commands.test_evaluating import CHROMIUM, HTML
from ..served import served


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*flags, "--no-proxy-server"]
        )


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 360, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda x: x.url.startswith("http://127.0.0.1:") or faults.append(x.url))
    page.on("console", lambda x: "Security Policy" in x.text and faults.append(x.text))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    assert not faults


def tried(page, text):
    page.get_by_label("text").fill(text)
    page.get_by_role("button", name="Score").click()


def test_it_asks_for_the_key_and_shows_label_confidence_and_reason(page, router, monkeypatch):
    monkeypatch.setenv("SPACY_SELECTIVE_API_KEY", "secret")
    with served(router) as server:
        server.headers["Authorization"] = "Bearer secret"
        (record,) = server.score(text := topics.rows(1, 3)[0]["text"])
        page.goto(server.url)
        page.get_by_label("key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the key.")
        page.get_by_label("key").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("#promises")).to_contain_text("at most 20%")
        tried(page, text)
        expect(page.locator("#label")).to_have_text(record["predicted"])
        shown = page.inner_text("#confidence").removeprefix("Confidence: ").removesuffix("%")
        assert float(shown) == pytest.approx(100 * record["calibrated_conf"], abs=0.1)
        tried(page, "zzz qqq xxx yyy kkk")
        expect(page.locator("#decision")).to_contain_text("Abstains (unfamiliar)")
        tried(page, f"boom {HTML}")
        expect(page.get_by_role("alert")).to_contain_text(HTML)
        assert page.locator("img").count() == 0


def test_it_shows_spans_and_the_mask_and_text_stays_text(page, masking):
    with served(masking, only=["spans", "mask", "redacted"]) as server:
        page.goto(server.url)
        tried(page, f"😀 {HTML} Ada met Acme")
        expect(page.locator("#redacted")).to_have_text(f"😀 {HTML} ███ met ████")
        expect(page.locator("mark")).to_have_text(["Ada", "Acme"] * 2)
        expect(page.get_by_role("row").nth(1)).to_contain_text("PERSON")
        assert page.locator("img").count() == 0


def test_a_page_of_another_site_cannot_post(browser, router, entities):
    with served(router) as server, served(entities) as other:
        page = browser.new_page()
        page.goto(f"{other.url}/health")
        post = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).then(() => 1)"
        page.evaluate(post, [f"{server.url}/score", '{"rows": [{"text": "w1"}]}'])
        page.close()
        assert server.metric("request_seconds_count", path="/score", status="403") == 1
