"""Every command in the manual parses, the cheap ones run, and every relative link leads somewhere."""

import json
import re
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import layouts
import manual
import numpy as np
import pytest
from typer.main import get_command

from evaltrack.api.train import TRACKERS as TRAINABLE
from evaltrack.cli import app
from evaltrack.dataset_adapters.registry import DATASETS, take_split
from evaltrack.trackers.registry import TRACKERS

every_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


def parse(arguments, whole=True):
    """The command's name and its options by flag. Raises what the real parser raises, and runs nothing."""
    command, arguments = get_command(app), list(arguments)
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command = command.commands[arguments.pop(0)]
    if whole and not {"--help", "--version"} & set(arguments):
        command.make_context(command.name, list(arguments))
    values, surplus, _ = command.make_parser(command.context_class(command)).parse_args(arguments)
    assert not surplus
    return command.name, {option.opts[0]: values.get(option.name) for option in command.params}


def check(arguments, whole=True):
    def given(flag):
        values = np.atleast_1d(options.get(flag) or []).tolist()
        return [value for value in values if whole or not re.match(r"[A-Z]+\b|\.\.\.", value)]

    command, options = parse(arguments, whole)
    for tracker in given("--tracker"):
        name = tracker.partition("=")[0]
        known = name in TRAINABLE if command == "train" else name in TRACKERS or ":" in name
        assert known, f"no tracker {name}"
    for dataset in given("--dataset"):
        name, split = take_split(dataset.partition("=")[0], next(iter(given("--split")), ""))
        assert split in ("", *DATASETS[name].splits) or not DATASETS[name].splits, f"no split {split}"


@pytest.mark.parametrize(
    ("arguments", "whole"),
    [
        pytest.param(arguments, whole, id=f"{page.name}: {' '.join(arguments):.60}")
        for page in manual.PAGES
        for whole, found in ((True, manual.commands(page)), (False, manual.mentions(page)))
        for arguments in found
    ],
)
def test_a_command_is_one_that_evaltrack_takes(arguments, whole):
    check(arguments, whole)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("walk --dataset demo", "walk"),
        ("run --tracker static --dataset demo --fast", "--fast"),
        ("run --tracker static --dataset demo --runs many", "integer"),
        ("run --dataset demo", "tracker"),
        ("run --tracker statik --dataset demo", "statik"),
        ("train --tracker kcf --dataset demo --out a", "kcf"),
        ("check --dataset lassot", "lassot"),
        ("check --dataset lasot-val", "no split val"),
    ],
)
def test_a_wrong_command_would_be_noticed(command, complaint):
    with pytest.raises(Exception, match=complaint):
        check(command.split())


@every_page
def test_no_command_hides_in_a_block_of_another_language(page):
    lines = re.findall(r"^\s*(?:\$ )?evaltrack [a-z]+ .*--", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(manual.commands(page)) >= len(lines)


@every_page
def test_links_resolve(page):
    def resolves(link):
        target = page.parent / unquote(link.path) if link.path else page
        return target.exists() and (not link.fragment or unquote(link.fragment) in manual.anchors(target))

    relative = [link for link in map(urlsplit, manual.links(page)) if not link.scheme]
    assert [link.geturl() for link in relative if not resolves(link)] == []


def test_the_readme_leads_to_every_page():
    linked = {manual.ROOT / urlsplit(link).path for link in manual.links(manual.PAGES[0])}
    assert [page.name for page in manual.PAGES[1:] if page not in linked] == []


MY_PROJECT = """
from types import SimpleNamespace as parameters

class MyTracker:
    def __init__(self, params):
        self.step = params.search_area_scale / 3
    def initialize(self, image, info):
        self.box = info["init_bbox"]
    def track(self, image, info=None):
        self.box = [self.box[0] + self.step, *self.box[1:]]
        return {"target_bbox": self.box}

class build_tracker:
    def __init__(self, weights):
        self.step = float(weights.read_text())
    def init(self, img, bbox):
        self.box = bbox
    def track(self, img):
        blue, _, red = img[2, 2]
        assert red > blue
        self.box = [self.box[0] + self.step, *self.box[1:]]
        return {"bbox": self.box, "best_score": 0.5}
"""
CLIP = layouts.moving_square()
LASOT = ["airplane-1", "airplane-9"]


@pytest.fixture
def project(tmp_path, monkeypatch, no_report):
    """Tiny stand-ins for the datasets, results and files that the pages name."""

    def results(folder, names, pattern="{0}.txt", separator=","):
        for name in names:
            path = layouts.write(Path(folder, pattern.format(name)), layouts.rows(CLIP.boxes + 1, separator))
            layouts.write(path.with_name(f"{name}_time.txt"), "0.1\n" * len(CLIP.boxes))

    monkeypatch.chdir(tmp_path)
    for root in "data/lasot", "mnt/LaSOT":
        layouts.write(layouts.lasot(Path(root), dict.fromkeys(LASOT, CLIP)) / "testing_set.txt", "\n".join(LASOT))
    layouts.trackingnet(Path("mnt/TrackingNet"), {"clip_0": CLIP})
    val, test = (
        (layouts.got10k(Path("mnt/GOT-10k"), [CLIP] * 2, split) / split / "list.txt").read_text().split()
        for split in ("val", "test")
    )
    results("results/GOT-10k/SiamFC", val, "{0}/{0}_001.txt")
    for run in "atom/default", "dimp/dimp50_000", "dimp/dimp50_001":
        results(f"tracking_results/{run}", LASOT + test, separator="\t")
    layouts.write(Path("my_project.py"), MY_PROJECT)
    layouts.write(Path("model.pth"), "2")
    layouts.write_video(Path("holiday.mp4"), [frame.repeat(4, 0).repeat(4, 1) for frame in CLIP.frames])
    return results


def run_page(page, cli, skip=lambda arguments: False):
    """Each command's outcome. Only /data is moved, into the project."""
    for block in manual.blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block)
    outcomes = []
    for arguments in manual.commands(page):
        if not skip(arguments):
            outcomes.append(cli(*(argument.replace("/data/", "mnt/") for argument in arguments)))
            assert outcomes[-1].status == 0, (arguments, outcomes[-1].err)
    return outcomes


def test_migrating(project, cli):
    for tracker in "SiamRPN", "SiamMask":
        project(f"results/LaSOT/{tracker}", LASOT)
    shown = "".join(outcome.out for outcome in run_page("migrating.md", cli))
    for row in "SiamFC", "ATOM", "dimp50", "wide", "SiamRPN", "SiamMask", "Siamese-model":
        assert f"\n{row} " in shown
    for submission, runs in ("results/got10k/IdentityTracker.subset.zip", 3), ("dimp50.zip", 2):
        with zipfile.ZipFile(submission) as archive:
            assert len(archive.namelist()) == 2 * (runs + 1)
    for run in "wide", "Siamese-model":  # these follow the square only if given their parameter, weights and colours
        assert np.array_equal(np.loadtxt(f"results/lasot/{run}/airplane-1.txt", delimiter=","), CLIP.boxes)


def test_running(project, cli):
    compared, _, checked = run_page("running.md", cli, skip=lambda arguments: "demo" in arguments)  # see test_guide.py
    assert "\nint_transt " in compared.out and "No faults" in checked.out


def test_datasets(project, cli):
    [both] = run_page("datasets.md", cli)
    assert "LaSOT" in both.out and "GOT-10k val" in both.out


def test_scoring(project, cli):
    for tracker in "ATOM", "DiMP50":
        project(f"tracking_results/{tracker}", LASOT)
    [compared] = run_page("scoring.md", cli)
    assert "\nDiMP50 " in compared.out


def test_report(project, cli):
    project("results/lasot/ours", LASOT)
    [rows] = [block for block in manual.blocks("report.md", "") if block.startswith("tracker,")]
    Path("servers.csv").write_text(rows)
    run_page("report.md", cli)
    assert json.loads(Path("reports/lasot/report.json").read_text())["trackers"][0]["name"] == "ours"
    assert "81.9" in Path("reports/index.html").read_text(encoding="utf-8")


def test_videos(project, cli):
    pytest.importorskip("av")
    for folder in "results/lasot/transt", "other/dimp50":
        project(folder, LASOT)
    project("results/videos", ["holiday-csrt"])
    run_page("videos.md", cli)
    written = {path.name for path in Path("results/videos").glob("*.mp4")}
    assert written == {"holiday-transt.mp4", "holiday-boxes.mp4", "lasot-airplane-1.mp4"}
