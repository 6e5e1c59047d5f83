import json

import layouts
import pytest
from layouts import files_of, moving_square, rows, write, write_lmdb, write_zip
from scoring_cases import DATA, lasot_edge, toolkit_results

import evaltrack
from evaltrack.dataset_adapters import got10k

CLIP = moving_square(8)
A, B = "GOT-10k_Test_000001", "GOT-10k_Test_000002"


def assert_lists(faults, expected):
    assert len(faults) == len(expected), faults
    assert all(part in fault for part, fault in zip(expected, faults, strict=True)), faults


@pytest.mark.parametrize("form", ["folders", "zip", "LMDB"])
def test_every_fault_of_a_dataset_comes_in_one_list(tmp_path, cli, form):
    root = layouts.lasot(tmp_path / "lasot", {f"cat-{number}": CLIP for number in range(1, 5)}, nested=False)
    write(root / "testing_set.txt", "cat-1\ncat-2\ncat-3\ncat-4\ncat-5\n")
    for number in (2, 5, 6):
        (root / f"cat-1/img/0000000{number}.jpg").unlink()
    write(root / "cat-1/img/00000003.jpg", b"")
    write(root / "cat-1/img/00000008.jpg", (root / "cat-1/img/00000008.jpg").read_bytes()[:-100])
    write(root / "cat-2/groundtruth.txt", rows(CLIP.boxes[:7]))
    write(root / "cat-3/groundtruth.txt", "1,2,3,4\n1,2,x,4\n")
    if form != "folders":
        root = (write_zip if form == "zip" else write_lmdb)(tmp_path / "stored.zip", files_of(root))
    done = cli("check", "--dataset", "lasot", "--root", root, "--json")
    expected = [
        "not there: cat-5",
        "lacks frame number 2",
        "lacks frame numbers 5 to 6",
        "00000003.jpg is empty",
        "00000008.jpg is truncated",
        "5 frames, but its ground truth has 8 rows",
        "out_of_view.txt has 8 values for 7 boxes",
        "groundtruth.txt, line 2",
    ]
    assert done.status == 1 and f"4 sequences with frames in {form}" in done.out
    assert_lists(json.loads(done.out)["faults"], expected)
    assert_lists(evaltrack.check("lasot", root=root, quick=True).faults, expected[:4] + expected[5:])


def test_own_videos(tmp_path, cli):
    root = layouts.folder(tmp_path, {"frames": CLIP})
    layouts.write_video(root / "video/clip.mp4", CLIP.frames)
    write(root / "video/groundtruth.txt", rows(CLIP.boxes))
    done = cli("check", "--dataset", "folder", "--root", root)
    assert done.status == 0 and "16 frames" in done.out and "No faults" in done.out
    (root / "frames/4.png").unlink()
    write(root / "video/groundtruth.txt", "0,0,0,0\n" * 9)
    layouts.write_frames(root / "unlabelled", CLIP.frames)
    expected = ["no groundtruth.txt", "7 frames", "lacks frame number 4", "no box with a width", "has 9 rows"]
    assert_lists(evaltrack.check("folder", root=root).faults, expected)


def test_trackingnet_with_a_cut_zip_a_lost_one_and_a_damaged_box(tmp_path):
    chunk = layouts.trackingnet(tmp_path, dict.fromkeys(["a_0", "b_0", "c_0"], CLIP)) / "TEST"
    write(chunk / "zips/a_0.zip", (chunk / "zips/a_0.zip").read_bytes()[:-40])
    (chunk / "zips/b_0.zip").unlink()
    write(chunk / "anno/c_0.txt", "1,2,3")
    assert_lists(evaltrack.check("trackingnet", root=tmp_path).faults, ["cut short", "no frames", "c_0.txt, line 1"])


def test_with_hidden_labels_the_total_shows_lost_frames(tmp_path, monkeypatch):
    monkeypatch.setitem(got10k.SIZES, "test", 1)
    faults = evaltrack.check("got10k", root=layouts.got10k(tmp_path, [CLIP], "test")).faults
    assert_lists(faults, ["8 frames and the official test set 22,834"])


@pytest.mark.parametrize(("case", "told"), [("clean", ""), ("long", "surplus rows"), ("nan", "NaN or a box")])
def test_what_the_protocol_accepts_is_a_note(case, told):
    found = evaltrack.check("lasot", *toolkit_results(lasot_edge(), case), root=lasot_edge())
    assert not found.faults and told in found.notes[-1]


def test_all_faulty_results_are_listed(tmp_path):
    root = layouts.got10k(tmp_path / "data", [CLIP] * 5, "val")
    for number, text in enumerate([rows(CLIP.boxes), rows(CLIP.boxes[:3]), "1,2\n", "nan,1,1,1\n" * 8], 1):
        write(tmp_path / f"mine/GOT-10k_Val_00000{number}.txt", text)
    faults = evaltrack.check("got10k-val", tmp_path / "mine", root=root).faults
    assert_lists(faults, ["000005: there is no result file", "has 3 rows", "line 1: found 2", "not finite"])


@pytest.fixture
def upload(tmp_path):
    layouts.got10k(tmp_path / "data", [CLIP, CLIP], "test")
    return {f"{name}/{name}_{end}.txt": text for name in (A, B) for end, text in (("001", BOXES), ("time", TIMES))}


BOXES, TIMES = rows(CLIP.boxes), "0.1\n" * 8


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"_001.txt": BOXES.replace("\n", "\r\n")}, []),
        ({"_001.txt": rows(CLIP.boxes, "\t")}, ["between commas"]),
        ({"_001.txt": "\ufeff" + BOXES}, ["between commas"]),
        ({"_001.txt": "x,y,w,h\n" + BOXES}, ["between commas"]),
        ({"_001.txt": BOXES.replace("\n", ",0.9\n")}, ["5 numbers"]),
        ({"_001.txt": "", "_time.txt": None}, ["0 rows for 8", "_time.txt, which the server requires"]),
        ({"_001.txt": "nan,1,1,1\n" * 7, "_time.txt": "1\n"}, ["7 rows", "not finite", "1 times for 8"]),
        ({"_001.txt": None}, ["no result file"]),
        ({"_001.txt": None, ".txt": BOXES}, ["the server looks for"]),
        ({"_002.txt": BOXES}, ["number of runs varies"]),
        ({"_001 copy.txt": BOXES}, ["stray file"]),
    ],
)
def test_a_got10k_zip_is_read_as_its_server_would(upload, tmp_path, changes, expected):
    members = upload | {f"{B}/{B}{end}": text for end, text in changes.items()}
    path = write_zip(tmp_path / "up.zip", {name: text for name, text in members.items() if text is not None})
    assert_lists(evaltrack.check("got10k", path, root=tmp_path / "data").faults, expected)


@pytest.mark.parametrize("rename", ["mine/{}".format, lambda name: name.replace("/", "\\")])
def test_pack_mends_the_zip_that_check_refuses(upload, tmp_path, cli, rename):
    path = write_zip(tmp_path / "up.zip", {rename(name): text for name, text in upload.items()})
    dataset = ("--dataset", f"got10k={tmp_path / 'data'}")
    refused = cli("check", path, *dataset)
    assert refused.status == 1 and refused.out.count("the server looks for") == 2
    cli("pack", path, *dataset, "--out", tmp_path / "mended.zip")
    assert cli("check", tmp_path / "mended.zip", *dataset).status == 0


def test_a_folder_is_checked_for_packing_and_junk_is_a_fault(upload, tmp_path):
    for name, text in upload.items():
        write(tmp_path / "mine" / name, text.replace(",", "\t"))
    (tmp_path / f"mine/{A}/{A}_time.txt").unlink()
    assert_lists(evaltrack.check("got10k", tmp_path / "mine", root=tmp_path / "data").faults, [f"{A}_time.txt"])
    junk = write(tmp_path / "up.zip", "junk")
    assert_lists(evaltrack.check("got10k", junk, root=tmp_path / "data").faults, ["not a zip"])


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("clean", None),
        ("nested", None),
        ("duplicate", "as zeros"),
        ("missing", "no result file"),
        ("short", "rows for"),
        ("long", "rows for"),
        ("nan", "not finite"),
    ],
)
def test_trackingnet_zips(case, fault):
    faults = evaltrack.check(
        "trackingnet", DATA / f"trackingnet/edge_{case}.zip", root=DATA / "trackingnet/edge_GT.zip"
    ).faults
    assert fault in faults[0] if fault else not faults
