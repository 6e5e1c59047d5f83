"""Whole reports: the page in Chromium, the tables through LaTeX, and names that look like markup."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from scoring_cases import dataset_of, got10k_cases, noisy, save_results, wandering

import evaltrack
from evaltrack.dataset_adapters.sequence import Frames

NAMES = [
    "<img src=x onerror=alert(1)> & co",
    r"_$\frac{a$_b^c 50% #1 ~{} \input{x}",
    "@SUM(A1) | *b* `c` [d](e) -- é 跟踪",
]
SEQUENCE = "-<b>$x^$_[1]"


class GreyFrames(Frames):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        assert 0 <= index < 40
        return np.full((150, 200, 3), 100 + index, np.uint8)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    truths = wandering(rng, 12)
    truths[SEQUENCE] = truths.pop("clip-1")
    flags = {name: frozenset(key for key in ("BC", "DEF", "FM", "FOC") if rng.random() < 0.5) for name in truths}
    dataset = dataset_of(truths, "lasot", attributes=flags, full_size=280)
    for sequence in dataset.sequences:
        sequence.frames, sequence.category = GreyFrames(), sequence.name[-1]
    given = []
    for number, (name, pixels) in enumerate(zip(NAMES, (5, 2, 9), strict=True)):
        results = noisy(truths, rng, pixels)
        results[SEQUENCE][15:, 0] += 100
        given.append(f"{name.replace('=', ':')}={save_results(home / str(number), results)}")
    got10k = f"got10k-val={got10k_cases()}"
    given += [got10k_cases() / "results/GOT-10k" / case for case in ("nan", "triple")]
    return evaltrack.report(given, [dataset, got10k], reports=home / "out", published=True, protocol="all")


@pytest.fixture
def folder(report):
    return report.report_path.parent / "lasot"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium (Debian: apt-get install chromium)")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def names(report):
    return report.evaluations[0].names


def test_every_figure_comes_as_png_and_pdf(folder):
    figures = {"success", "precision", "norm_precision", "intervals", "lost_score", "filmstrips"}
    figures |= {f"attribute_{name}" for name in ("radar", "heat_map", "intervals", "effects", "success", "precision")}
    figures |= {"hardest_sequences", "differing_sequences"}
    assert {path.stem for path in folder.glob("*.png")} == {path.stem for path in folder.glob("*.pdf")} == figures
    assert all(b"/Type3" not in path.read_bytes() for path in folder.glob("*.pdf"))


def test_a_tracker_keeps_its_colour_and_nothing_runs_off_a_figure(folder):
    for path in folder.glob("*.png"):
        pixels = np.asarray(Image.open(path).convert("RGB"))
        assert all((edge == 255).all() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])), path.name
        assert path.stem == "attribute_heat_map" or (pixels == (0xD5, 0x5E, 0)).all(axis=-1).any(), path.name


def test_csv_and_json_hold_the_scores(report, folder):
    rows = list(csv.DictReader((folder / "scores.csv").read_text(encoding="utf-8").splitlines()))[:3]
    stored = json.loads((folder / "report.json").read_text())
    assert stored["format"] == 1
    assert (
        [float(row["auc"]) for row in rows]
        == [own["scores"]["auc"] for own in stored["trackers"]]
        == report.table.auc[:3].tolist()
    )
    assert [row["tracker"] for row in rows] == [*names(report)[:2], f"'{NAMES[2]}"]  # no formula for a spreadsheet
    assert {row["extent"] for row in rows} == {"subset: 12 of 280 sequences"}


def test_names_stay_text_in_markdown(report, folder):
    tokens = MarkdownIt("commonmark").enable("table").parse((folder / "report.md").read_text(encoding="utf-8"))
    inline = [child for token in tokens for child in token.children or []]
    assert {*names(report), SEQUENCE} <= {child.content for child in inline if child.type == "text"}
    assert not {"html_inline", "link_open", "code_inline"} & {child.type for child in inline}


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles(report, tmp_path, packages):
    if not shutil.which("pdflatex"):
        pytest.skip("needs LaTeX (Debian: apt-get install texlive-latex-base texlive-latex-recommended)")
    tables = [path.read_text(encoding="utf-8") for path in sorted(report.report_path.parent.rglob("*.tex"))]
    assert len(tables) > 15 and any(r"\textbf" in table and r"\underline" in table for table in tables)
    body = "\\clearpage\n".join(tables)
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "graphicx" not in packages or "Overfull \\hbox" not in done.stdout


def test_the_page_works_alone_and_offline(report, folder, browser, tmp_path):
    page, requests, faults = browser.new_context(offline=True).new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    alone = shutil.copy(folder / "index.html", tmp_path / "alone.html")
    page.goto(alone.as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 300)") == [True] * 14
    assert "not of training seeds" in page.inner_text("#findings")
    assert SEQUENCE in page.locator("#table-sequences td:first-child").all_inner_texts()

    scored = page.locator("#table-scores tbody:not(.quoted) td:first-child")
    first, second, third = names(report)
    assert scored.all_inner_texts() == [first, second, third]
    scores = page.locator("#table-scores td:nth-child(2) span")  # quoted ones too, which have no interval
    assert len(set(scores.evaluate_all("all => all.map(own => Math.round(own.getBoundingClientRect().right))"))) == 1
    heading = page.locator("#table-scores th").get_by_text("AUC", exact=True)
    heading.click()
    assert scored.all_inner_texts() == [second, first, third]
    heading.click()
    assert scored.all_inner_texts() == [third, first, second]

    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert not faults


def test_the_joint_page_leads_to_each_dataset(report, browser):
    page = browser.new_page()
    page.goto(report.report_path.as_uri())
    assert page.locator("th.span").all_inner_texts() == [
        "LaSOT (subset: 12 of 280)",
        "GOT-10k val (subset: 6 of 180)",
    ]
    page.locator("nav a").last.click()
    assert page.inner_text("h1") == "GOT-10k val"
    assert "Derived" in page.inner_text("#table-attributes")


def test_a_new_report_removes_the_old_ones_leftovers_and_nothing_else(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "lasot")
    (tmp_path / "lasot/notes.png").write_text("mine")
    truths = {"still": [[5, 5, 10, 10]]}
    evaltrack.report(save_results(tmp_path / "one", truths), dataset_of(truths, "lasot"), reports=tmp_path)
    left = {path.name for path in (tmp_path / "lasot").iterdir()}
    assert {"notes.png", "success.png"} <= left
    assert not {"filmstrips.png", "attribute_radar.pdf", "differences.tex"} & left
