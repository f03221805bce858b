"""The page in a real browser."""

import json
import os
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import optikit as ok
from tests.report.support import HOSTILE, run

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKS = ".scatterlayer .js-line, .scatterlayer .point, .barlayer .point, .heatmaplayer image"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def open_page(browser):
    """Opens a report, and afterwards checks that it drew every figure quietly and on its own."""
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.set_default_timeout(120_000)
    page.on(
        "console", lambda message: message.type in ("error", "warning") and complaints.append(message.text)
    )
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(path):
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        empty = (
            "marks => [...document.querySelectorAll('figure')].filter(f => !f.querySelector(marks)).length"
        )
        assert page.evaluate(empty, MARKS) == 0
        assert page.evaluate("window.pwned") is None
        return page

    yield open_report
    page.close()
    assert complaints == []
    assert len([url for url in requests if not url.startswith(("data:", "blob:"))]) == 1


def test_a_federated_study_draws_every_figure(tmp_path, open_page):
    name = json.dumps(HOSTILE)
    text = f"""
    description = {name}
    optimizers = [{{ name = "koa", label = {name} }}, "random"]
    scenarios = [{{ name = {name} }}]
    seeds = 3
    budget = 12
    """
    run(tmp_path, "federated", text)
    page = open_page(tmp_path / "out/report.html")
    assert page.locator("h4").all_inner_texts() == [
        "Where the runs ended",
        "Best score against evaluations",
        "Best score against trainings",
        "Best score against training seconds",
        "Loss of the best so far",
        "Time of the best so far",
        "Loss against time",
        "The lowest loss over edge_rounds and local_steps",
        "Validation loss against simulated time",
        "Validation loss against global rounds",
        "Validation accuracy against simulated time",
        "Validation accuracy against global rounds",
        "The recommended schedule's first global round",
        "The recommended priority beside simple rules",
    ]
    assert page.locator("h3").all_inner_texts()[:2] == ["Recommended configuration", "Verdict"]
    assert "simulated data" in page.locator("h1").inner_text()
    assert page.locator(".lead").inner_text() == HOSTILE
    assert page.locator(".legendtext").first.text_content().startswith("<script>window.pwned=1</script><img")

    front = page.locator("figure", has_text="Loss against time")
    front.locator(".point").last.hover(force=True)
    assert "edge_rounds = " in front.locator(".hovertext").text_content()
    with page.expect_download() as saving:
        front.get_by_text("Save SVG").click()
    assert saving.value.suggested_filename == "loss-against-time.svg"
    assert "Pareto front" in "".join(ElementTree.parse(saving.value.path()).getroot().itertext())


def test_a_plain_objective_has_no_federated_parts(tmp_path, open_page):
    def objective(params):
        if params["x"] < 0.2:
            raise ValueError(HOSTILE)
        return ok.Evaluation(params["x"], {HOSTILE: 1})

    space = {"x": ok.Float(0, 1), HOSTILE: ok.Choice([HOSTILE, '<a href="x">link</a>'])}
    ok.minimize(objective, space, optimizer="random", budget=30, store=tmp_path / "run.db")
    page = open_page(ok.read_study(tmp_path / "run.db").write_report()[0])
    assert page.locator("h4").all_inner_texts() == [
        "Best score against evaluations",
        "Best score against evaluation seconds",
        f"The lowest score over x and {HOSTILE}",
    ]
    assert page.get_by_role("cell", name=f"ValueError: {HOSTILE}").count() == 1
    assert page.locator(".plot a, img").count() == 0
