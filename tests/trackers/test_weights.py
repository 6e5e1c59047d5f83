import json
from dataclasses import asdict

import pandas as pd
import pytest
import tiny_training
import torch
from safetensors.torch import load_file, save_file

import evaltrack
from evaltrack.trackers.tensors import round_to_half, save_weights
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.storage import load_network
from evaltrack.trackers.transt.tracker import TransT
from evaltrack.trackers.weights import read_description, resolve

SHIPPED = ["transt", "int_transt"]
# What format 1 records. Every later release must read it as the same network.
FORMAT_1 = """{"format": 1, "training": {}, "architecture": {"backbone": "resnet18", "template_size": 16,
"search_size": 32, "width": 32, "heads": 2, "fusion_layers": 2, "feed_forward": 32, "dropout": 0.1,
"stacked_features": false, "centred_positions": false, "relative_boxes": true, "box_embedding": true,
"local_mixing": false, "circuits": null, "tracking": {"window_influence": 0.49, "min_size": 10.0,
"exact_origin": true, "vote": false, "size_rate": 1.0}}}"""


@pytest.fixture
def tiny(tmp_path):
    return tiny_training.weights(tmp_path / "tiny.safetensors")


@pytest.mark.parametrize("rounded", [False, True])
def test_saving_and_loading_changes_no_number(tmp_path, rounded):
    network, path = Network(tiny_training.ARCHITECTURE), tmp_path / "any name.bin"
    if rounded:
        round_to_half(network)
    save_weights(network, path, asdict(network.architecture), {})
    torch.testing.assert_close(load_network(path).state_dict(), network.state_dict(), atol=0, rtol=0)
    assert (path.stat().st_size < 7e6) == rounded


def test_format_1_opens_and_a_later_one_is_refused(tiny):
    tensors = {name: tensor.clone() for name, tensor in load_file(tiny).items()}
    save_file(tensors, tiny, {"evaltrack": FORMAT_1})
    assert load_network(tiny).architecture == tiny_training.ARCHITECTURE
    save_file(tensors, tiny, {"evaltrack": json.dumps(json.loads(FORMAT_1) | {"format": 2})})
    with pytest.raises(evaltrack.InputError, match="newer evaltrack"):
        load_network(tiny)


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.pth"])
@pytest.mark.parametrize("kept", [0, 100, 1_000_000])
def test_a_damaged_file_is_named(tiny, name, kept):
    tiny.with_name(name).write_bytes(tiny.read_bytes()[:kept])
    with pytest.raises(evaltrack.InputError, match=f"{name}.*damaged"):
        TransT(tiny.with_name(name))


@pytest.mark.parametrize("setting", [{"window_influence": 2}, {"vote": "often"}, {"precision": "fp8"}])
def test_wrong_parameters_are_refused(tiny, setting):
    with pytest.raises(evaltrack.InputError, match=next(iter(setting))):
        TransT(tiny, **setting)


def test_weights_are_labelled_for_what_they_are(tiny):
    assert resolve("transt", None).info.label == "compact (shipped)"
    assert resolve("transt", tiny).info.label == "tiny.safetensors"
    assert resolve("int_transt", tiny).info.label == "tiny.safetensors, circuits untrained"
    assert "not the paper's" in resolve("transt", None).notice
    assert resolve("lstm", None).info.label.endswith("(shipped)") and resolve("lstm", None).notice is None


def test_the_shipped_transt_is_the_control_for_the_shipped_circuits():
    control, circuits = (read_description(resolve(name, None).path)["training"] for name in SHIPPED)
    for record in control, circuits:
        record["recipe"]["architecture"].pop("circuits")
    assert all(control[key] == circuits[key] for key in ("parent", "recipe", "data", "steps", "seed"))
    assert all(resolve(name, None).path.stat().st_size <= 12e6 for name in SHIPPED)


def test_the_shipped_weights_beat_csrt_on_real_footage(test_data, tmp_path, no_report):
    """On every fourth clip, to be quick. docs/models.md has the scores on all of them."""
    clips = pd.read_csv(test_data / "clips" / "baselines.csv").iloc[::4]
    outcome = evaltrack.run(SHIPPED, "folder", root=test_data / "clips", sequences=clips["name"], results=tmp_path)
    assert (outcome.table["auc"] > clips["csrt_auc"].mean()).all()


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("architecture", {"heads": 3}),
        ("architecture", {"template_size": 0}),
        ("architecture", {"dropout": 2}),
        ("architecture", {"fusion_layers": 10**9}),
        ("architecture", {"circuits": {"kernel": 4}}),
        ("training", {"trained_on": 7}),
        ("training", {"preset": []}),
    ],
)
def test_an_impossible_description_is_refused(tiny, part, change):
    description = json.loads(FORMAT_1)
    description[part] |= change
    save_file(
        {name: each.clone() for name, each in load_file(tiny).items()}, tiny, {"evaltrack": json.dumps(description)}
    )
    with pytest.raises(evaltrack.InputError, match=f"{tiny.name}.*{next(iter(change))}"):
        load_network(tiny)
