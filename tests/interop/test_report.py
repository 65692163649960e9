"""The report in headless Chromium: as it is drawn, and as a keyboard and a screen reader meet it."""

import json
import shutil
import struct
import zlib

import pytest
from harness import hone, train
from playwright.sync_api import sync_playwright

BROWSERS = ("chromium-headless-shell", "chromium", "google-chrome")
MARKUP = """<u>a</u>"'&amp;"""

# The lowest contrast of any text with what lies behind it, as WCAG defines it.
LOWEST_CONTRAST = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(part => part / 255)
    .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, i) => sum + part * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("body *")].filter(element => element.textContent)
    .map(element => {
      const style = getComputedStyle(element);
      const ratio = light(element.tagName === "text" ? style.fill : style.color) / light(behind(element));
      return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip(f"none of {', '.join(BROWSERS)} is installed; run scripts/setup.sh browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def run(tiny_model, dataset, tmp_path):
    rows = dataset.rename(tmp_path / "<i>rows.jsonl")
    options = {"max_steps": 6, "per_device_train_batch_size": 2, "eval_dataset": rows, "eval_steps": 2}
    train(tiny_model("llama3"), rows, tmp_path / "run", **options)
    return tmp_path / "run"


@pytest.fixture
def visit(browser):
    """Opens a run's report, which must log nothing and ask for nothing but itself."""
    context = browser.new_context(offline=True)
    messages, requests = [], []
    context.on("console", lambda message: messages.append(message.text))
    context.on("weberror", lambda error: messages.append(error.error))
    context.on("request", lambda request: requests.append(request.url))

    def open_page(folder):
        page = context.new_page()
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_page
    context.close()
    assert messages == []
    assert [url.rsplit("/", 1)[-1] for url in requests] == ["report.html"]


def test_the_keyboard_reaches_and_works_every_control_in_order(run, visit):
    page = visit(run)
    links, folds = page.locator("a").all(), page.locator("summary").all()
    assert len(links) >= 7 and len(folds) >= 6
    for control in links + folds:
        page.keyboard.press("Tab")
        assert control.evaluate("it => it === document.activeElement"), control.inner_text()
        assert control.evaluate("it => getComputedStyle(it).outlineStyle") == "solid"
        if control in folds:
            table = control.locator("+ table")
            assert not table.is_visible()
            page.keyboard.press("Enter")
            assert table.is_visible()

    page.get_by_role("link", name="Gradient norm").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == "Gradient norm: data table"


def test_a_screen_reader_gets_each_chart_as_a_name_a_description_and_a_table(run, visit):
    page = visit(run)
    tree = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    nodes = [node for node in tree if not node["ignored"]]
    assert {"banner", "navigation", "main", "contentinfo"} <= {node["role"]["value"] for node in nodes}
    charts = [node for node in nodes if node["role"]["value"] == "image"]
    assert len(charts) == page.locator(".figure").count() >= 5
    for chart in charts:
        assert " chart of " in chart["name"]["value"]
        for word in ("horizontal axis", "vertical axis", "First:", "Last:", "Lowest:", "Highest:"):
            assert word in chart["description"]["value"]
    assert page.locator(".figure:not(:has(table))").count() == 0

    log = json.loads((run / "trainer_state.json").read_text())["log_history"]
    for name, key in [
        ("Training loss", "loss"),
        ("Held-out loss", "eval_loss"),
        ("Gradient norm", "grad_norm"),
    ]:
        page.get_by_text(f"{name}: data table").click()
        cells = page.get_by_role("table", name=name).get_by_role("cell").all_inner_texts()
        assert list(map(float, cells)) == pytest.approx([one[key] for one in log if key in one], rel=1e-3)


def test_text_is_legible_and_fits_in_light_in_dark_and_on_a_phone(run, visit):
    page = visit(run)
    page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(LOWEST_CONTRAST) >= 7
    assert len(backgrounds) == 2
    for width in (320, 768, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_with_markup_stay_text(run, visit):
    facts = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(facts | {"model": MARKUP, "options": {MARKUP: MARKUP}}))
    hone("report", str(run))
    page = visit(run)
    assert page.title() == f"Training report: {MARKUP}"
    assert "<i>rows.jsonl" in page.get_by_role("banner").inner_text()
    assert page.get_by_role("cell", name=MARKUP).count() == 1
    assert page.locator("u, i, script").count() == 0


def grey_png(width, height):
    header = b"IHDR" + struct.pack(">IIB4x", width, height, 8)
    chunks = [header, b"IDAT" + zlib.compress(height * (b"\0" + width * b"\x80")), b"IEND"]
    framed = (struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_samples_are_drawn_and_named_and_fit_on_a_phone(visit, tmp_path):
    (tmp_path / "trainer_state.json").write_text(json.dumps({"log_history": [{"step": 20, "loss": 1}]}))
    (tmp_path / "samples").mkdir()
    prompts = ["a heron at dawn", MARKUP]
    lines = [
        {"step": step, "prompt": prompt, "file_name": f"step-{step}-{k}.png"}
        for step in (0, 10, 20)
        for k, prompt in enumerate(prompts)
    ]
    for line in lines:
        (tmp_path / "samples" / line["file_name"]).write_bytes(grey_png(640, 400 + line["step"]))
    (tmp_path / "samples/samples.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    hone("report", str(tmp_path))
    page = visit(tmp_path)
    samples = page.get_by_role("region", name="Samples")
    assert samples.get_by_role("heading", level=3).all_inner_texts() == prompts
    assert samples.locator("figcaption").all_inner_texts() == 2 * ["Step 0", "Step 10", "Step 20"]
    for prompt in prompts:
        pictures = samples.get_by_role("img", name=prompt)
        assert pictures.evaluate_all("all => all.map(it => it.naturalHeight)") == [400, 410, 420]
    assert page.evaluate(LOWEST_CONTRAST) >= 7
    page.set_viewport_size({"width": 320, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
