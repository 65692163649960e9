import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_images.py"
ALT = 'Text: "Loss". Layout: one chart. Purpose: shows a run.'
LONG = "Long description: " + "a word " * 10


def check(folder, text, name="docs/page.md"):
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"# Title\n\n{text}\n")
    return subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "text",
    [
        f"![{ALT}](a.png)\n\n{LONG}",
        f"![{ALT.replace(' Layout', chr(10) + 'Layout')}](a.png)\n\n{LONG}",
        f"<img src='a.png' alt='{ALT}'>\n\n{LONG}",
        "![No text. Layout: a stone. Purpose: the logo.](a.png) <!-- simple image -->",
        "`![](a.png)`\n\n```\n![](a.png)\n```",
    ],
)
def test_described_images_and_code_pass(tmp_path, text):
    result = check(tmp_path, text)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"![](a.png)\n\n{LONG}", "page.md:3: an image has no alt text"),
        (f"![][a]\n\n{LONG}\n\n[a]: a.png", "no alt text"),
        (f"[![](a.png)](b.html)\n\n{LONG}", "no alt text"),
        (f"<p><IMG\nsrc=a.png></p>\n\n{LONG}", "no alt text"),
        (f"<svg></svg>\n\n{LONG}", "no alt text"),
        (f"| a |\n|---|\n| ![](a.png) |\n\n{LONG}", "page.md:5: an image has no alt text"),
        (f"![a screenshot](a.png)\n\n{LONG}", "not in the form"),
        (f'![Text: "Loss". Purpose: shows a run.](a.png)\n\n{LONG}', "not in the form"),
        (f"![{ALT}](a.png)", "no long description"),
        (f"![{ALT}](a.png)\n\nLong description: a chart.", "no long description"),
        (f"![{ALT}](a.png)\n\n![{ALT}](b.png)\n\n{LONG}", "page.md:3: an image has no long description"),
    ],
)
def test_any_other_image_fails_with_its_place(tmp_path, text, message):
    result = check(tmp_path, text)
    assert result.returncode == 1
    assert message in result.stderr


def test_a_folder_without_pages_fails(tmp_path):
    assert "holds no Markdown files" in check(tmp_path, "", "notes.txt").stderr
