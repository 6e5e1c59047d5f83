"""Weights given as a folder or as a name on the hub."""

from pathlib import Path

import pytest
from layouts import write

from evaltrack import InputError
from evaltrack.trackers.registry import TRACKERS
from evaltrack.trackers.spec import resolve

pytestmark = pytest.mark.skipif(bool(TRACKERS["sam2"].obstacle()), reason="needs the extra sam2")


@pytest.fixture(autouse=True)
def empty_hub_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


def model(folder, tensors="first"):
    write(folder / "config.json", "{}")
    return write(folder / "model.safetensors", tensors).parent


def test_a_folder_is_named_in_full_and_hashed_by_content(tmp_path):
    spec = resolve("sam2", model(Path("models/sam2.1-mine")))
    assert (spec.name, spec.weights.info.label) == ("sam2-sam2.1-mine", "sam2.1-mine")
    assert spec.weights.path == tmp_path / "models" / "sam2.1-mine"
    assert resolve("sam2", model(Path("copy"))).weights.info.sha256 == spec.weights.info.sha256
    assert resolve("sam2", model(Path("copy"), "second")).weights.info.sha256 != spec.weights.info.sha256


def test_a_name_on_the_hub_is_hashed_like_its_files():
    write(Path("hub/models--owner--sam2.1-small/refs/main"), "a" * 40)
    snapshot = model(Path("hub/models--owner--sam2.1-small/snapshots") / ("a" * 40))
    spec = resolve("sam2=owner/sam2.1-small")
    assert spec.name == "sam2-sam2.1-small" and spec.weights.path == spec.weights.info.label == "owner/sam2.1-small"
    assert spec.weights.info.sha256 == resolve("sam2", snapshot).weights.info.sha256


def test_the_default_is_fetched_only_when_it_is_needed_and_never_offline():
    spec = resolve("sam2")
    assert (spec.name, spec.weights.path) == ("sam2", "facebook/sam2.1-hiera-tiny")
    with pytest.raises(InputError, match="EVALTRACK_OFFLINE is set"):
        _ = spec.weights.info


@pytest.mark.parametrize("given", ["missing", "empty", "empty/sam2.pt"])
def test_anything_else_is_refused(given):
    write(Path("empty/sam2.pt"), "a checkpoint of another layout")
    with pytest.raises(InputError, match=r"not a folder with config\.json"):
        resolve("sam2", given)
