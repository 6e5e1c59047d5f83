import pickle

import layouts
import pytest
from layouts import index_of, moving_square, rows, write, write_frames, write_video

from evaltrack import InputError, open_dataset, score

CLIP = moving_square(4)


def names(dataset):
    return [sequence.name for sequence in dataset.sequences]


@pytest.fixture
def root(tmp_path):
    return layouts.folder(tmp_path / "my videos", {"clip10": CLIP, "clip2": CLIP, "猫": CLIP})


def test_frames_may_lie_in_the_folder_in_a_subfolder_or_in_a_video(root):
    write_frames(root / "sub" / "img", CLIP.frames)
    write_video(root / "video" / "Clip.MP4", CLIP.frames)
    write_frames(root / "video", CLIP.frames[:1], "preview.jpg")
    for name in ("sub", "video", "__MACOSX/sub"):
        write(root / name / "groundtruth.txt", rows(CLIP.boxes))
    dataset = open_dataset(f"folder={root}")
    assert names(dataset) == ["clip2", "clip10", "sub", "video", "猫"]
    for sequence in pickle.loads(pickle.dumps(dataset)).sequences:
        assert len(list(sequence.frames)) == 4
        assert sequence.labels.boxes.tolist() == CLIP.boxes.tolist()


def test_further_objects_share_the_video_and_may_be_absent(root):
    write(root / "clip2" / "groundtruth.2.txt", "0,0,0,0\n1,2,3,4\nNaN,NaN,NaN,NaN\n0,0,3,4\n")
    first, second = open_dataset("folder", root=root, split="train", sequences="clip2*").sequences
    assert (first.name, second.name, first.video, second.video) == ("clip2", "clip2.2", "clip2", "clip2")
    assert second.labels.absent.tolist() == [True, False, True, False]
    assert index_of(second.frames[3]) == 3


def test_a_root_one_level_off_is_found_unless_it_is_ambiguous(root):
    assert names(open_dataset("folder", root=root.parent)) == ["clip2", "clip10", "猫"]
    assert names(open_dataset("folder", root=root / "clip2")) == ["clip2"]
    layouts.folder(root.parent / "training", {"other": CLIP})
    with pytest.raises(InputError, match="Point --root at one of these"):
        open_dataset("folder", root=root.parent)


def test_footage_without_boxes_is_not_dropped_in_silence(root):
    (root / "clip2" / "groundtruth.txt").unlink()
    with pytest.raises(InputError, match=r"clip2 has footage but no groundtruth\.txt"):
        open_dataset("folder", root=root)


def test_a_report_written_beside_the_sequences_is_not_footage(root):
    write_frames(root / "reports" / "folder", CLIP.frames, "figure-{}.png")
    write(root / "reports" / "folder" / "index.html", "")
    assert len(open_dataset("folder", root=root).sequences) == 3


def test_two_sources_of_frames_are_refused(root):
    write_video(root / "clip2" / "video.mp4", CLIP.frames)
    with pytest.raises(InputError, match="several sources"):
        open_dataset("folder", root=root)


def test_a_choice_of_sequences_is_a_subset(root):
    dataset = open_dataset("folder", root=root, sequences=["猫", "*10"])
    assert (names(dataset), dataset.is_subset) == (["clip10", "猫"], True)
    with pytest.raises(InputError, match=r"'dog\*' matches no sequence"):
        open_dataset("folder", root=root, sequences=["clip2", "dog*"])


def test_the_root_comes_from_the_variable_and_then_from_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALTRACK_DATA", str(tmp_path / "store"))
    with pytest.raises(InputError, match=r"store/lasot or data/lasot.*Download"):
        open_dataset("lasot")
    layouts.folder(tmp_path / "data" / "folder", {"local": CLIP})
    assert names(open_dataset("folder")) == ["local"]
    layouts.folder(tmp_path / "store" / "folder", {"stored": CLIP})
    assert names(open_dataset("folder")) == ["stored"]


@pytest.mark.parametrize("dataset", ["lasot", "got10k", "trackingnet", "otb", "folder"])
def test_a_wrong_root_shows_what_was_expected_and_what_was_found(tmp_path, dataset):
    write(tmp_path / "download.tar", "junk")
    with pytest.raises(InputError, match=r"(?s)Expected:.*Found: download\.tar"):
        open_dataset(dataset, root=tmp_path)
    with pytest.raises(InputError, match=r"download\.tar"):
        open_dataset(dataset, root=tmp_path / "download.tar")


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("LaSOT", {}, "Did you mean lasot"),
        ("demo", {"split": "dev"}, "test, val"),
        ("demo", {"root": "."}, "generated"),
        ("folder=.", {"root": "."}, "Give one"),
        ("folder=.", {"split": "../x"}, "file name"),
        ("coco=.", {}, "train"),
    ],
)
def test_wrong_requests_are_explained(spec, options, message):
    with pytest.raises(InputError, match=message):
        open_dataset(spec, **options)


def test_a_list_decides_which_videos_there_are(root):
    write_frames(root / "not annotated yet", CLIP.frames)
    write(root / "list.txt", "猫\nclip2\n")
    assert names(open_dataset("folder", root=root)) == ["猫", "clip2"]
    write(root / "list.txt", "clip2\nclip3\n")
    with pytest.raises(InputError, match=r"list\.txt names 1 sequence.*clip3"):
        open_dataset("folder", root=root)
    assert open_dataset("folder", root=root, sequences="clip2").is_subset


def test_an_accent_may_be_stored_apart_from_its_letter(tmp_path):
    root = layouts.folder(tmp_path / "videos", {"cafe\u0301": CLIP})
    write(root / "list.txt", "caf\u00e9\n")
    results = write(tmp_path / "mine" / "caf\u00e9.txt", rows(CLIP.boxes)).parent
    assert score(results, "folder", root=root).table.precision[0] == 1
