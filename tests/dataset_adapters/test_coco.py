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


def test_a_damaged_member_of_a_zip_is_named(tmp_path):
    archive = tiny_training.coco(tmp_path, "coco.zip") / "coco.zip"
    data = bytearray(archive.read_bytes())
    data[50:60] = bytes(10)  # within the first image
    archive.write_bytes(data)
    with pytest.raises(InputError, match=r"0\.png cannot be unpacked"):
        load_stills(tmp_path)[0].image()
