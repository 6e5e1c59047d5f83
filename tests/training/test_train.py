import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import layouts
import pandas as pd
import pytest
import tiny_training
import torch
from safetensors.torch import load_file
from synthetic_transt import state_dict

import evaltrack
from evaltrack.trackers.transt.storage import load_network
from evaltrack.trackers.weights import read_description, resolve
from evaltrack.training import fitting, initialisation, loop, machine, objective, transt
from evaltrack.training.machine import Machine
from evaltrack.training.sources import open_sources
from evaltrack.training.validation import validate

SHORT = {"sampling.frames": 2, "optimisation.warm_up": 0}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    return [f"folder={tiny_training.videos(root / 'videos')}", f"coco={tiny_training.coco(root / 'stills')}"]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return tiny_training.weights(tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture(autouse=True)
def one_thread():
    """Rounding depends on the number of threads, which --workers and torchrun change."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def train(data, parent, tmp_path):
    def call(name="out", tracker="transt", dataset=data, **options):
        defaults = {"init": parent, "steps": 4, "batch": 4, "workers": 0, "device": "cpu", "precision": "fp32"}
        return evaltrack.train(tracker, dataset, tmp_path / f"{name}.safetensors", **defaults | options)

    return call


def changed(before, after):
    before, after = load_network(before).state_dict(), load_network(after).state_dict()
    return {name for name in after if name not in before or not torch.allclose(before[name], after[name], 1e-3, 1e-7)}


def stop_at(patch, step, fault):
    """Every step is checkpointed, and `fault` meets the loss of this one."""
    real, calls = objective.transt_loss, iter(range(1, 1000))
    patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    patch.setattr(loop, "VALIDATIONS", 0)
    patch.setattr(objective, "transt_loss", lambda *given: fault(real(*given)) if next(calls) == step else real(*given))


def interrupt(terms):
    raise KeyboardInterrupt


def test_training_learns_and_leaves_a_log_curves_and_a_record(train, data, parent):
    trained = train(
        dataset=data[0], steps=75, batch=8, seed=3, set={"optimisation.warm_up": 5, "sampling.staged": False}
    )
    log = pd.read_csv(trained.folder / "log.csv")
    assert log["loss"].iloc[-1] < 0.85 * log["loss"].iloc[0]
    assert sorted(path.name for path in trained.folder.glob("[!.]*")) == ["curves.png", "log.csv"]
    record = read_description(trained.weights)["training"]
    assert (record["steps"], record["seed"], record["parent"]["file"]) == (75, 3, parent.name)
    assert record["trained_on"] == ["folder", "got10k-train"] and str(parent.parent) not in str(record)
    assert not any(name.startswith("backbone") for name in changed(parent, trained.weights))

    held_out = open_sources(data[:1], None, "train", None).validation
    reloaded = validate(load_network(trained.weights), held_out, 200, Machine(torch.device("cpu"), "fp32", 0))
    assert reloaded["validation_auc"] == record["last"]["validation_auc"]


@pytest.mark.parametrize(("step", "tracker"), [(4, "transt"), (5, "transt"), (5, "int_transt")])
def test_a_resumed_run_ends_with_the_same_weights(train, monkeypatch, step, tracker):
    settings = {"replay": 1 + step % 2} | (SHORT | {"extra_replays": 1} if tracker == "int_transt" else {})
    options = {"tracker": tracker, "steps": 6, "set": settings}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, step, interrupt)
        train("resumed", **options)
    with pytest.raises(evaltrack.InputError, match="seed was 0, now 1"):
        train("resumed", seed=1, **options)
    resumed, whole = train("resumed", workers=1, **options), train("whole", **options)
    assert resumed.log["step"].tolist() == [*range(1, step), 6]
    assert all(map(torch.equal, load_file(resumed.weights).values(), load_file(whole.weights).values()))


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_checkpoint(cli, data, parent, tmp_path, monkeypatch):
    stop_at(monkeypatch, 3, lambda terms: terms | {"loss": terms["loss"] + torch.inf})
    out = tmp_path / "out.safetensors"
    done = cli("train", "--tracker", "transt", "--dataset", data[0], "--init", parent, "--workers", 0, "--out", out)
    assert done.status == 1 and "not finite at step 3" in done.err and not out.exists()
    saved = torch.load(tmp_path / "out-training" / "checkpoint.pt")
    assert saved["position"]["step"] == 2 and all(value.isfinite().all() for value in saved["model"].values())
    assert read_description(tmp_path / "out-training" / "latest.safetensors")["training"]["steps"] == 2


def test_minutes_fit_the_schedule(train, monkeypatch):
    clock = iter(range(0, 10_000, 3))
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(clock))}))
    assert train(steps=None, minutes=0.25).record["steps"] == 5


def test_the_control_meets_the_samples_of_the_circuits(train):
    first_step = {"steps": 1, "set": SHORT | {"sampling.frames": 3}}
    circuits, control = train("int", "int_transt", **first_step), train("control", control=True, **first_step)
    assert control.log["l1"].tolist() == pytest.approx(circuits.log["l1"].tolist(), rel=1e-6)
    assert load_network(control.weights).circuits is None and load_network(circuits.weights).circuits is not None


def test_alignment_and_tracking_parameters_are_recorded(train):
    settings = SHORT | {"circuits.aligned": True, "architecture.tracking.size_rate": 0.25}
    architecture = load_network(train(tracker="int_transt", set=settings).weights).architecture
    assert architecture.circuits.aligned and architecture.tracking.size_rate == 0.25


def test_matching_can_be_added_to_a_parent_and_starts_without_effect(train, parent):
    settings = {"architecture.matching": True, "optimisation.rates.matching": 0}
    idle, plain = train("idle", set=settings), train("plain")
    assert idle.record["last"]["loss"] == pytest.approx(plain.record["last"]["loss"])
    assert load_network(train(set={"architecture.matching": True}).weights).matching.merge.weight.any()


def test_the_compact_preset_also_trains_the_published_circuits(train):
    circuits = load_network(train(tracker="int_transt", set=SHORT | {"circuits.direct": True}).weights).circuits
    assert circuits.direct and circuits.decode[-1].weight.any()


def test_a_late_circuit_is_not_left_untrained(train):
    with pytest.raises(evaltrack.InputError, match="pursuit"):
        train(tracker="int_transt", set={"pursuit_weight": 0})


def test_any_mix_of_benchmarks_trains(train, data, tmp_path):
    clip = layouts.moving_square(24)
    datasets = [
        f"lasot={layouts.lasot(tmp_path / 'lasot', {'airplane-2': clip, 'airplane-3': clip})}",
        f"got10k={layouts.got10k(tmp_path / 'got10k', [clip, clip], 'train')}",
        f"trackingnet={layouts.trackingnet(tmp_path / 'net', {'a_0': clip, 'b_0': clip}, 'TRAIN_0')}",
        data[1],
    ]
    trained = train(dataset=datasets, preset="paper", batch=8, steps=2)
    assert resolve("transt", trained.weights).info.trained_on == [
        "coco",
        "got10k-train",
        "lasot-train",
        "trackingnet-train",
    ]


def test_circuits_train_onto_official_weights_as_in_the_paper(train, data, tmp_path):
    official = tmp_path / "transt_N2.pth"
    torch.save({"net": state_dict(2)}, official)
    settings = {"sampling.frames": 2, "validation_frames": 2}
    trained = train("int", "int_transt", data[0], init=official, steps=1, batch=1, set=settings)
    assert trained.record["preset"] == "paper" and "the data of transt_N2.pth" in trained.record["trained_on"]
    parts = {".".join(name.split(".")[: 1 + name.startswith("fusion")]) for name in changed(official, trained.weights)}
    assert "circuits" in parts and parts <= {"circuits", "fusion.layers", "class_head", "box_head"}


@pytest.mark.parametrize("preset", ["compact", "paper", "quick"])
def test_each_preset_trains_both_stages_from_imagenet(train, preset):
    """At a small size. This downloads a ResNet-18 from the model hub."""
    small = {
        f"architecture.{name}": getattr(tiny_training.ARCHITECTURE, name) for name in ("backbone", "width", "heads")
    }
    small |= {"architecture.template_size": 16, "architecture.search_size": 32, "architecture.feed_forward": 32}
    trained = train(tracker="int_transt", init=None, preset=preset, batch=2, set=small)
    assert (trained.record["parent"]["training"]["steps"], trained.record["steps"]) == (2, 2)
    circuits = load_network(trained.weights).circuits
    began_at_zero = circuits.favour.weight[:, :16] if preset == "compact" else circuits.decode[-1].weight
    assert began_at_zero.any()


def test_two_processes_train_as_one_does_in_two_passes(train, data, tmp_path):
    parent = tiny_training.weights(tmp_path / "parent.safetensors", replace(tiny_training.ARCHITECTURE, dropout=0.0))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m evaltrack"
    options = "train --tracker int_transt --steps 3 --batch 2 --workers 0 --device cpu --precision fp32"
    options += " --set replay=0 --set start_noise=0"  # each process draws these on its own
    paths = ["--dataset", data[0], "--init", parent, "--out", tmp_path / "two.safetensors"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    command = [sys.executable, *launch.split(), *options.split(), *paths]
    done = subprocess.run(command, check=True, env=environment, timeout=300, stdout=subprocess.PIPE, text=True)
    assert done.stdout.count("3 steps") == 1
    settings = {"replay": 0, "start_noise": 0, "optimisation.passes": 2}
    one = train("one", "int_transt", data[0], init=parent, steps=3, batch=2, set=settings)
    assert read_description(tmp_path / "two.safetensors")["training"]["processes"] == 2
    assert changed(parent, one.weights)
    torch.testing.assert_close(
        *(load_network(path).state_dict() for path in (one.weights, paths[-1])), atol=1e-4, rtol=2e-3
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_cuda_meets_the_loss_of_the_cpu(train, tmp_path):
    parent = tiny_training.weights(tmp_path / "parent.safetensors", replace(tiny_training.ARCHITECTURE, dropout=0.0))
    cpu = train("cpu", "int_transt", init=parent, set=SHORT)
    cuda = train("cuda", "int_transt", init=parent, set=SHORT, device="cuda", precision="auto", workers=2)
    assert cuda.log["loss"].tolist() == pytest.approx(cpu.log["loss"].tolist(), rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "demo", "split": "test"}, "test videos"),
        ({"dataset": "crossing-test"}, "test videos"),
        ({"dataset": "lasot-extension=."}, "test videos"),
        ({"dataset": "got10k=.", "split": "test"}, "test videos"),
        ({"dataset": "otb=."}, "test videos"),
        ({"tracker": "static"}, "trainable tracker"),
        ({"preset": "best"}, "preset"),
        ({"init": "none.pth"}, "does not exist"),
        ({"minutes": 1}, "not both"),
        ({"steps": 0}, "above 0"),
        ({"batch": 0}, "above 0"),
        ({"control": True, "init": None}, "--control goes with"),
        ({"set": {"sampling.frame": 2}}, "Did you mean frames"),
        ({"set": {"sampling.frames": "many"}}, "takes a value like"),
        ({"set": {"sampling.frames": 30, "sampling.staged": False}}, "too short"),
        ({"set": {"architecture.width": 64}}, "comes from --init"),
        ({"set": {"optimisation.rates.bakbone": 0.1}}, "no parameter"),
        ({"set": {"optimisation.rates.": 0}}, "freeze the whole network"),
        ({"tracker": "int_transt", "set": {"sampling.frames": 1}}, "2 or more"),
        ({"set": {"replay.size": 2}}, "no part"),
        ({"set": {"circuits.channels": 0}}, "whole number from 1"),
        ({"set": {"architecture.dropout": 2}, "init": None}, "dropout"),
        ({"minutes": float("inf"), "steps": None}, "finite"),
        ({"device": "cuda:99"}, "cannot be used"),
    ],
)
def test_mistakes_are_explained(train, data, options, message):
    with pytest.raises(evaltrack.InputError, match=message):
        train(**{"dataset": data[0]} | options)


def test_weights_are_not_replaced_unasked(train):
    before = train().weights.read_bytes()
    with pytest.raises(evaltrack.InputError, match="--overwrite"):
        train(seed=1)
    assert train(seed=1, overwrite=True).weights.read_bytes() != before


def test_a_run_that_replaces_weights_can_be_resumed(train, monkeypatch):
    folder = train().folder
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, 3, interrupt)
        train(seed=1, overwrite=True)
    scratch = layouts.write(folder / ".0123.part", "half a checkpoint")
    with pytest.raises(evaltrack.InputError, match="would replace"):
        train(init=folder / "latest.safetensors", overwrite=True)
    assert train(seed=1).log["step"].tolist() == [1, 2, 4] and not scratch.exists()


def test_a_run_stopped_in_its_last_validation_is_validated_when_resumed(train, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "validate", lambda *given: interrupt(given))
        train(steps=1)
    assert "validation_auc" in train(steps=1).record["last"]


@pytest.mark.parametrize("damage", [{"format": "one"}, {"model": {}}, {"optimiser": []}, {"position": None}])
def test_an_odd_checkpoint_is_called_damaged(train, tmp_path, monkeypatch, damage):
    stop_at(monkeypatch, 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        train()
    path = tmp_path / "out-training" / "checkpoint.pt"
    torch.save(torch.load(path) | damage, path)
    with pytest.raises(evaltrack.InputError, match="damaged"):
        train()


def test_a_first_stage_is_reused_only_with_its_own_settings(train, monkeypatch):
    monkeypatch.setattr(initialisation, "_load_imagenet", lambda *given: None)
    small = {"architecture.template_size": 16, "architecture.search_size": 32, "validation_frames": 0}
    options = {"tracker": "int_transt", "init": None, "steps": 2, "batch": 1, "set": SHORT | small}
    trained = train(**options)
    trained.weights.unlink()
    with pytest.raises(evaltrack.InputError, match="seed was 0, now 1"):
        train(seed=1, **options)
    monkeypatch.setattr(transt, "new_network", None)
    assert train(**options).record["parent"] == trained.record["parent"]


def test_the_circuits_of_the_init_file_cannot_be_reshaped(train):
    first = train(tracker="int_transt", steps=1, set=SHORT)
    with pytest.raises(evaltrack.InputError, match="comes from --init"):
        train("more", "int_transt", init=first.weights, set={"circuits.aligned": True})


@pytest.mark.parametrize("fault", ["damaged", "short"])
def test_a_faulty_held_out_video_costs_only_its_score(train, tmp_path, caplog, fault):
    root = tiny_training.videos(tmp_path / "videos")
    last = root / open_sources([f"folder={root}"], None, "train", None).validation[0].name / "24.png"
    last.write_bytes(b"noise") if fault == "damaged" else last.unlink()
    assert "validation_auc" not in train(dataset=f"folder={root}", steps=1).record["last"]
    assert "Validation leaves out" in caplog.text


def test_one_video_file_alone_trains_and_leaves_no_frames(train, tmp_path):
    clip = layouts.moving_square(24)
    layouts.write_video(tmp_path / "videos" / "a" / "video.mp4", clip.frames)
    layouts.write(tmp_path / "videos" / "a" / "groundtruth.txt", layouts.rows(clip.boxes))
    trained = train(dataset=f"folder={tmp_path / 'videos'}", workers=2)
    assert not (trained.folder / "frames").exists()


def test_a_lasot_list_cannot_bring_in_test_videos(train, tmp_path):
    root = layouts.lasot(tmp_path / "lasot", {"airplane-2": layouts.moving_square()})
    shutil.copytree(root / "airplane" / "airplane-2", root / "airplane" / "airplane-1")
    layouts.write(root / "training_set.txt", "airplane-1\nairplane-2\n")
    with pytest.raises(evaltrack.InputError, match="test videos of lasot: airplane-1"):
        train(dataset=f"lasot={root}")


def test_each_process_tries_its_own_gpu_and_no_other(monkeypatch):
    def refuse(name):
        raise evaltrack.InputError(name)

    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(machine, "choose_device", refuse)
    with pytest.raises(evaltrack.InputError, match="cuda:3"), machine.open_machine("cuda", "auto", 0):
        pass


def test_running_out_of_device_memory_is_explained():
    with pytest.raises(evaltrack.InputError, match="passes"), machine.open_machine("cpu", "fp32", 0):
        raise torch.OutOfMemoryError


def test_settings_may_be_texts_as_on_the_command_line(tmp_path):
    with pytest.raises(evaltrack.InputError, match="frames must be 2 or more"):
        evaltrack.train("int_transt", "demo", tmp_path / "w.safetensors", set=["sampling.frames=1"])
