"""Remake the example page and the README's picture from the demo's report. Needs Chromium.

make demo && .venv/bin/python reports/example/make.py reports/demo/index.html
"""

import base64
import io
import re
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent
ONLY_THE_HIGHLIGHTS = """
details, #figure-intervals, #attributes > :not(#figure-attribute_radar, #figure-attribute_intervals, h2),
#failures, #sequences, #method, footer { display: none }
"""


def smaller(embedded: re.Match[str]) -> str:
    """The page's pictures are made for print, which is more than a repository should carry."""
    picture, data = Image.open(io.BytesIO(base64.b64decode(embedded[1]))).convert("RGB"), io.BytesIO()
    picture.resize((picture.width * 2 // 3, picture.height * 2 // 3), Image.Resampling.LANCZOS).save(data, "WEBP")
    return f"data:image/webp;base64,{base64.b64encode(data.getvalue()).decode()}"


def main(source: Path) -> None:
    text = source.read_text(encoding="utf-8").replace(f"{Path.cwd()}/", "")
    (HERE / "index.html").write_text(re.sub(r"data:image/\w+;base64,([\w+/=]+)", smaller, text), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1330, "height": 600})
        page.set_content(text)
        page.add_style_tag(content=ONLY_THE_HIGHLIGHTS)
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    picture.save(HERE / "report.png", optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
