import shutil

import layouts
import numpy as np
import pytest
from got10k.datasets import GOT10k
from layouts import encode, index_of, moving_square, rows, write, write_zip

from evaltrack import InputError, open_dataset

CLIP = moving_square(12)


def names(dataset):
    return [sequence.name for sequence in dataset.sequences]


class TestLasot:
    CLIPS = dict.fromkeys(["airplane-1", "airplane-2", "airplane-13", "airplane-9", "atv-3"], CLIP)

    @pytest.mark.parametrize("nested", [True, False])
    @pytest.mark.parametrize("above", [False, True])
    def test_the_official_splits_are_known_without_a_list(self, tmp_path, nested, above):
        root = layouts.lasot(tmp_path / "LaSOT", self.CLIPS, nested)
        for split, expected, size in [
            ("test", ["airplane-1", "airplane-9", "airplane-13"], 280),
            ("train", ["airplane-2"], 1120),
            ("extension", ["atv-3"], 150),
        ]:
            dataset = open_dataset("lasot", root=tmp_path if above else root, split=split)
            assert (names(dataset), dataset.full_size, dataset.is_subset) == (expected, size, True)
        assert dataset.sequences[0].category == "atv"
        assert [index_of(frame) for frame in dataset.sequences[0].frames] == list(range(12))

    def test_the_roots_own_list_decides(self, tmp_path):
        root = layouts.lasot(tmp_path / "LaSOT", self.CLIPS)
        write(root / "testing_set.txt", "\ufeffatv-3\r\nairplane-2\r\nzebra-1\r\n\r\n")
        with pytest.raises(InputError, match="not there: zebra-1"):
            open_dataset("lasot", root=tmp_path)
        assert names(open_dataset("lasot", root=tmp_path, sequences="a*")) == ["atv-3", "airplane-2"]

    @pytest.mark.parametrize("listed", ["../outside", "/etc/passwd", "a\\b", "airplane-1\nairplane-1", ""])
    def test_a_list_with_unsafe_or_repeated_names_is_refused(self, tmp_path, listed):
        write(layouts.lasot(tmp_path, self.CLIPS) / "testing_set.txt", listed)
        with pytest.raises(InputError, match=r"file name|twice|no sequences"):
            open_dataset("lasot", root=tmp_path)

    def test_training_videos_never_stand_in_for_the_test_set(self, tmp_path):
        with pytest.raises(InputError, match="--split train"):
            open_dataset("lasot", root=layouts.lasot(tmp_path, {"airplane-2": CLIP}))

    def test_either_flag_means_absent_and_their_count_is_checked(self, tmp_path):
        home = layouts.lasot(tmp_path, {"airplane-1": moving_square(4)}, nested=False) / "airplane-1"
        write(home / "full_occlusion.txt", "0,1,0,0")
        write(home / "out_of_view.txt", "0,0,0,1\n")
        assert open_dataset("lasot", root=tmp_path).sequences[0].labels.absent.tolist() == [False, True, False, True]
        write(home / "out_of_view.txt", "0,0,0")
        with pytest.raises(InputError, match=r"out_of_view\.txt has 3 values for 4 boxes"):
            open_dataset("lasot", root=tmp_path).sequences[0].read_labels()


class TestGot10k:
    def test_agrees_with_the_got10k_toolkit(self, tmp_path):
        layouts.got10k(tmp_path, [CLIP, moving_square(3)], "val")
        write(tmp_path / "val" / "GOT-10k_Val_000002" / "cover.label", "8\n0\n3\n")
        theirs = GOT10k(str(tmp_path), "val", return_meta=True)
        ours = open_dataset("got10k", root=tmp_path, split="val")
        assert (names(ours), ours.labels_hidden, ours.key) == (theirs.seq_names, False, "got10k-val")
        for sequence in ours.sequences:
            files, boxes, meta = theirs[sequence.name]
            assert [str(sequence.frames.path / name) for name in sequence.frames.names] == files
            np.testing.assert_array_equal(sequence.labels.boxes, boxes)
            np.testing.assert_array_equal(sequence.labels.cover, meta["cover"])
            assert (str(sequence.labels.image_size), sequence.category) == (meta["resolution"], meta["object_class"])

    @pytest.mark.parametrize("root", [".", "GOT-10k", "GOT-10k/test"])
    def test_the_test_split_hides_its_labels(self, tmp_path, root):
        layouts.got10k(tmp_path / "GOT-10k", [CLIP], "test")
        write(tmp_path / "GOT-10k/results/A/GOT-10k_Test_000001/GOT-10k_Test_000001_001.txt", "1,2,3,4")
        dataset = open_dataset("got10k", root=tmp_path / root)
        assert (dataset.labels_hidden, len(dataset.sequences[0].frames), dataset.full_size) == (True, 12, 180)

    def test_training_sequences_may_lie_one_level_deeper(self, tmp_path):
        train = layouts.got10k(tmp_path, [CLIP, CLIP], "train") / "train"
        for number in (1, 2):
            shutil.move(train / f"GOT-10k_Train_00000{number}", train / f"split_{number}/GOT-10k_Train_00000{number}")
        assert len(open_dataset("got10k", root=tmp_path, split="train").sequences) == 2
        with pytest.raises(InputError, match="--split train"):
            open_dataset("got10k", root=tmp_path)

    @pytest.mark.parametrize("lost", ["cover.label", "meta_info.ini"])
    def test_what_scores_depend_on_must_be_there(self, tmp_path, lost):
        (layouts.got10k(tmp_path, [CLIP], "val") / "val" / "GOT-10k_Val_000001" / lost).unlink()
        with pytest.raises(InputError, match=lost):
            open_dataset("got10k", root=tmp_path, split="val").sequences[0].read_labels()


class TestTrackingNet:
    @pytest.mark.parametrize("zipped", [True, False])
    def test_chunks_of_zips_or_of_frames(self, tmp_path, zipped):
        layouts.trackingnet(tmp_path, {"-a_b_0": CLIP, "-a_b_1": CLIP}, "TEST", zipped)
        for chunk in (10, 2):
            layouts.trackingnet(tmp_path, {f"v{chunk}_0": CLIP}, f"TRAIN_{chunk}", zipped)
        test, train = (open_dataset("trackingnet", root=tmp_path, split=split) for split in ("test", "train"))
        assert (names(test), test.labels_hidden, test.sequences[1].video) == (["-a_b_0", "-a_b_1"], True, "-a_b")
        assert (names(train), train.labels_hidden) == (["v2_0", "v10_0"], False)
        assert [index_of(frame) for frame in test.sequences[0].frames] == list(range(12))
        assert names(open_dataset("trackingnet", root=tmp_path / "TEST")) == names(test)
        with pytest.raises(InputError, match="--split train"):
            open_dataset("trackingnet", root=tmp_path / "TRAIN_2")

    def test_a_half_unpacked_sequence_is_read_from_its_zip(self, tmp_path):
        layouts.trackingnet(tmp_path, {"a_0": moving_square(5)}, zipped=False)
        layouts.trackingnet(tmp_path, {"a_0": CLIP})
        assert len(open_dataset("trackingnet", root=tmp_path).sequences[0].frames) == 12

    def test_a_ground_truth_zip(self, tmp_path):
        members = {"gt/a_0.txt": rows(CLIP.boxes), "__MACOSX/gt/._a_0.txt": "junk"}
        dataset = open_dataset("trackingnet", root=write_zip(tmp_path / "gt.zip", members))
        assert (names(dataset), dataset.labels_hidden, dataset.sequences[0].frames) == (["a_0"], False, None)
        np.testing.assert_array_equal(dataset.sequences[0].labels.boxes, CLIP.boxes)


class TestOtb:
    @staticmethod
    def video(root, name, numbers, box_files):
        image = encode(CLIP.frames[0])
        for number in numbers:
            write(root / name / "img" / f"{number:04d}.jpg", image)
        for suffix, count in box_files.items():
            write(root / name / f"groundtruth_rect{suffix}.txt", "".join(f"{n}\t2 3,4\n" for n in range(1, count + 1)))

    def test_the_downloads_quirks(self, tmp_path):
        self.video(tmp_path, "BlurCar1", range(247, 252), {"": 5})
        self.video(tmp_path, "David", range(1, 771), {"": 471})
        self.video(tmp_path, "Football1", range(1, 82), {"": 74})
        self.video(tmp_path, "Human4", range(1, 4), {".1": 0, ".2": 3})
        self.video(tmp_path, "Jogging", range(1, 4), {".1": 3, ".2": 3})
        self.video(tmp_path, "Tiger1", range(1, 355), {"": 354})
        found = {
            each.name: (each.frames.names[0], len(each.frames), each.labels.boxes[0, 0], len(each.labels.boxes))
            for each in open_dataset("otb", root=tmp_path).sequences
        }
        assert found == {
            "BlurCar1": ("0247.jpg", 5, 1, 5),
            "David": ("0300.jpg", 471, 1, 471),
            "Football1": ("0001.jpg", 74, 1, 74),
            "Human4": ("0001.jpg", 3, 1, 3),
            "Jogging-1": ("0001.jpg", 3, 1, 3),
            "Jogging-2": ("0001.jpg", 3, 1, 3),
            "Tiger1": ("0006.jpg", 349, 6, 349),
        }
        write(tmp_path / "list.txt", "jogging\nDavid\n")
        assert names(open_dataset("otb", root=tmp_path)) == ["Jogging-1", "Jogging-2", "David"]

    def test_annotations_alone(self, tmp_path):
        write(tmp_path / "anno" / "tiger1.txt", "1,2,3,4\n" * 349)
        [tiger] = open_dataset("otb", root=tmp_path).sequences
        assert (len(tiger.labels.boxes), tiger.frames) == (349, None)
