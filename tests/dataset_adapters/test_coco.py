import gzip

import pytest
import tiny_training

from evaltrack import InputError
from evaltrack.dataset_adapters.coco import load_stills


@pytest.mark.parametrize("form", ["folders", "zip", "gzip"])
def test_every_form_gives_the_training_objects_without_crowds(tmp_path, form):
    root = tiny_training.coco(tmp_path, "coco.zip" if form == "zip" else None)
    if form == "gzip":
        plain = root / "annotations" / "instances_train.json"
        plain.with_suffix(".json.gz").write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()
    stills = load_stills(root)
    assert [still.box.tolist() for still in stills] == [[20, 10, 41, 31]] * 3
    assert [int(still.image()[0, 0, 0]) for still in stills] == [0, 10, 20]
    assert stills[0].polygons[0].tolist() == [[20, 10], [60, 10], [40, 40]]


def test_faults_are_named(tmp_path):
    with pytest.raises(InputError, match="does not hold COCO annotations"):
        load_stills(tmp_path)
    root = tiny_training.coco(tmp_path)
    (root / "train" / "1.png").unlink()
    with pytest.raises(InputError, match=r"not in .*1\.png"):
        load_stills(root)
    (root / "annotations" / "instances_train.json").write_text('{"images": [')
    with pytest.raises(InputError, match="not a whole COCO annotation file"):
        load_stills(root)


def test_a_damaged_image_gives_way_to_another_with_its_own_box(tmp_path, caplog):
    root = tiny_training.coco(tmp_path)
    file = root / "annotations" / "instances_train.json"
    file.write_text(file.read_text().replace("[20, 10, 41, 31]", "[1, 2, 3, 4]", 1))
    (root / "train" / "0.png").write_bytes(b"junk")
    damaged = load_stills(root)[0]
    assert [int(damaged.image()[0, 0, 0]) for _ in range(2)] == [10, 10]
    assert damaged.box.tolist() == [20, 10, 41, 31]
    assert caplog.text.count("0.png") == 1
    for name in ("1.png", "2.png"):
        (root / "train" / name).write_bytes(b"")
    with pytest.raises(InputError, match=r"2\.png is empty"):
        load_stills(root)[0].image()


def test_a_damaged_member_of_a_zip_is_named(tmp_path, caplog):
    archive = tiny_training.coco(tmp_path, "coco.zip") / "coco.zip"
    data = bytearray(archive.read_bytes())
    data[50:60] = bytes(10)  # within the first image
    archive.write_bytes(data)
    load_stills(tmp_path)[0].image()
    assert "0.png cannot be unpacked" in caplog.text
