"""--report, as a real browser shows it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from harness import DATA, assert_refused, report, save_problem, train

COLUMN = "<script>document.title='run'</script>"
CLASS = "</td><img src=x onerror=alert(1)>&amp;"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Opens r.html, and fails the test if that asks for anything else or raises any complaint."""
    tab, events = browser.new_page(), []
    tab.on("request", lambda request: request.url.endswith("/r.html") or events.append(request.url))
    for event in "dialog", "pageerror", "console":
        tab.on(event, events.append)
    yield lambda: (tab.goto(Path("r.html").resolve().as_uri()), tab)[1]
    tab.close()
    assert events == []


def test_the_page_shows_the_run_and_keeps_the_users_names_as_text(page):
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    label = np.where(x + random.normal(size=2000) > 0, CLASS, "plain")
    frame = pd.DataFrame({COLUMN: x, "kind": random.choice(["a", "b"], 2000), "label": label})
    frame.to_csv("<b>.csv", index=False)
    result = report("--data <b>.csv --target label --model <i>m --hidden 16 --report r.html")
    tab = page()

    assert tab.title() == "Training report: <i>m"
    assert tab.locator("script, img, b, i, link, a").count() == 0
    assert tab.locator("#importance td").first.inner_text() == COLUMN
    assert CLASS in tab.locator("#confusion th").all_inner_texts()
    assert COLUMN in tab.locator("#data td").all_inner_texts()
    assert "<b>.csv" in tab.inner_text("#data")

    best = result["epochs"][result["best_epoch"] - 1]
    scores = {
        name: tuple(map(float, values))
        for name, *values in map(str.split, tab.locator("#scores tr").all_inner_texts()[1:])
    }
    assert scores["auc"] == pytest.approx((best["val_auc"], 0.5), abs=1e-4)
    counts = np.array([int(text or 0) for text in tab.locator("#confusion td").all_inner_texts()])
    assert counts.sum() == 200
    assert counts[[0, 3]].sum() / 200 == pytest.approx(best["val_accuracy"])

    curve = tab.locator("#curves svg").first.locator(".first polyline").last
    heights = curve.evaluate("line => Array.from(line.points, point => point.y)")
    losses = [epoch["val_loss"] for epoch in result["epochs"]]
    assert np.corrcoef(heights, losses)[0, 1] < -0.999
    assert tab.locator("#calibration circle").count() == 10
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    "flags, sections",
    [
        ("--task regression --validate-every 3", "scores curves calibration importance data run"),
        (
            "--validation-split 0 --replicas 2",
            "scores curves calibration confusion importance data run",
        ),
        ("--labels x.npz --loss multinomial", "scores curves importance data run"),
        (
            "--tune 1000 --memory-limit 64K --dropout 0",
            "scores curves calibration confusion importance data run trials",
        ),
        ("--epochs 0", "calibration confusion importance data run"),
    ],
)
def test_each_kind_of_run_has_its_sections(page, flags, sections):
    save_problem(400, classes=25)
    train(f"--hidden 8 --epochs 2 --batch-size 32 --report r.html {flags}")
    tab = page()
    shown = tab.locator("section:not(#warnings)").evaluate_all("all => all.map(each => each.id)")
    assert shown == sections.split()
    assert not {"nan", "inf"} & set(tab.inner_text("body").split())


def test_a_report_replaces_only_a_report():
    save_problem()
    for _ in range(2):
        train("--epochs 1 --report r.html")
    Path("index.html").write_text("<!DOCTYPE html>\n<p>Mine")
    assert_refused(f"{DATA} --model m --report index.html", "index.html", "no report")
    assert_refused(f"{DATA} --model m --report r.txt", ".html")
