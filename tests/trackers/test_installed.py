"""Trackers from other packages, installed as pip would leave them."""

import json
import pickle
import re
import sys
import tomllib
from pathlib import Path

import cloudpickle
import layouts
import manual
import pytest
from layouts import moving_square, write

from evaltrack import InputError
from evaltrack.trackers import plugins, registry
from evaltrack.trackers.spec import resolve

TRACKER = """
from .speed import STEP
class Follower:
    def __init__(self, factor=1): self.step = STEP * factor
    def init(self, frame, box): self.box = box
    def update(self, frame):
        self.box = self.box + [self.step, 0, 0, 0]
        return self.box
"""


def install(site, package, *entry_points):
    write(site / f"{package}-1.0.dist-info" / "METADATA", f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    write(site / f"{package}-1.0.dist-info" / "entry_points.txt", "\n".join(["[evaltrack.trackers]", *entry_points]))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Holds the package of the manual's example."""
    points = tomllib.loads(manual.blocks("trackers.md", "toml")[0])["project"]["entry-points"]
    site = tmp_path / "site-packages"
    install(site, "birds", *map(" = ".join, points["evaltrack.trackers"].items()))
    for name, text in {"__init__": "", "tracking": TRACKER, "speed": "STEP = 1"}.items():
        write(site / "birds" / f"{name}.py", text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(plugins, "_imported", {})
    yield site
    for name in [name for name in sys.modules if name.startswith("birds")]:
        del sys.modules[name]


def listed(cli):
    return {(row["name"], row["summary"]): row for row in json.loads(cli("list", "--json").out)["trackers"]}


def test_it_runs_by_name_as_a_plug_in(site, cli, no_report):
    layouts.folder(Path("data/folder"), {"a": moving_square(4)})
    command = ["run", "--tracker", "follower", "--dataset", "folder", "--set", "factor=2", "--json"]
    assert json.loads(cli(*command).out)["trackers"][0]["scores"]["auc"] == pytest.approx(20 / 21)
    spec = pickle.loads(cloudpickle.dumps(resolve("follower")))
    assert not spec.built_in and spec.source == "birds.tracking:Follower" and spec.build().step == 1

    write(site / "birds" / "speed.py", "STEP = 30")
    plugins._imported.clear()  # as in a new process
    assert "the source has changed" in cli(*command).err


def test_listing_it_does_not_import_it(site, cli):
    assert listed(cli)["follower", "from birds"]["runs_here"] is None
    assert re.search(r"\nfollower +- +untried +from birds", cli("list").out) and "birds" not in sys.modules


@pytest.mark.parametrize(
    ("entry_point", "message", "runs_here"),
    [
        ("bad = no_such_module:Tracker", "module no_such_module is missing", False),
        ("bad = birds.tracking", "should be module:Class", False),
        ("bad = birds.tracking:Lost", "no attribute 'Lost'", None),
        ("bad = birds.speed:STEP", "no class or function", None),
        ("bad = birds.exits:Tracker", r"exits.py, line 1: SystemExit", None),
    ],
)
def test_a_broken_one_fails_alone(site, cli, entry_point, message, runs_here):
    write(site / "birds" / "exits.py", "raise SystemExit(3)")
    install(site, "broken", entry_point)
    assert listed(cli)["bad", "from broken"]["runs_here"] is runs_here
    with pytest.raises(InputError, match=message):
        resolve("bad")
    assert resolve("follower").build().step == 1


def test_a_damaged_list_of_entry_points_costs_only_its_own(site, cli):
    install(site, "damaged", "no equals sign")
    assert "damaged" in cli("list").err and resolve("follower").name == "follower"


def test_a_taken_name_is_not_given_away(site, cli):
    install(site, "rival", "static = birds.tracking:Follower", "follower = birds.speed:Other")
    assert resolve("static").built_in
    assert "evaltrack has a tracker of that name" in listed(cli)["static", "from rival"]["obstacle"]
    with pytest.raises(InputError, match="birds has a tracker of that name too; write --tracker birds"):
        resolve("follower")


def test_a_missing_extra_is_named(cli, monkeypatch):
    find_spec = registry.find_spec
    monkeypatch.setattr(registry, "find_spec", lambda name: None if name == "transformers" else find_spec(name))
    assert re.search(r"\nsam2 +facebook/sam2.1-hiera-tiny +no .*evaltrack\[sam2\]", cli("list").out)
    with pytest.raises(InputError, match=r"pip install 'evaltrack\[sam2\]'"):
        resolve("sam2")
