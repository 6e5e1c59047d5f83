"""Our zip reader, against Python's."""

import io
import struct
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import write, write_zip

from evaltrack import InputError
from evaltrack.dataset_adapters.zips import Zip

METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
NAMES = st.lists(st.text("ab猫 ", min_size=1, max_size=2), min_size=1, max_size=3).map("/".join)
CONTENT = st.binary(max_size=20) | st.sampled_from([b"PK\x01\x02", b"PK\x05\x06" * 9])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dictionaries(NAMES, CONTENT, max_size=12), st.sampled_from(METHODS[:2]), st.booleans(), st.booleans())
def test_any_zip_gives_what_was_put_in(tmp_path_factory, files, method, zip64, padded):
    file = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        if zip64:
            patch.setattr(zipfile, "ZIP64_LIMIT", 5)
        with zipfile.ZipFile(file, "w", method) as archive:
            archive.comment = b"a remark" * padded
            archive.mkdir("empty")
            for name, content in files.items():
                with archive.open(name, "w", force_zip64=zip64) as member:
                    member.write(content)
    ours = Zip(write(tmp_path_factory.mktemp("zip") / "a.zip", b"a program" * padded + file.getvalue()))
    assert ours.names() == list(files)
    assert {name: ours.read(name, 100) for name in files} == files
    assert ours.sizes(list(files)) == list(map(len, files.values()))
    assert set(ours.files("")) == {name for name in files if "/" not in name}
    assert set(ours.folders("")) == {name.partition("/")[0] for name in files if "/" in name}


def test_names_from_windows_and_tar_like_tools(tmp_path):
    ours = Zip(write_zip(tmp_path / "a.zip", {"a\\b\\1.txt": "1", "./a/b/2.txt": "2"}))
    assert [ours.read(f"a/b/{name}", 9) for name in ours.files("a/b")] == [b"1", b"2"]


@pytest.mark.parametrize("method", METHODS)
def test_a_member_that_lies_about_its_size_costs_no_memory(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("small", b"text")
        archive.writestr("large", bytes(2**21))
    assert Zip(tmp_path / "a.zip").read("small", 100) == b"text"
    with pytest.raises(InputError, match="limit of 1 MB"):
        Zip(tmp_path / "a.zip").read("large", 2**20)
    data = (tmp_path / "a.zip").read_bytes().replace(struct.pack("<I", 2**21), struct.pack("<I", 10))
    lying = Zip(write(tmp_path / "b.zip", data))
    tracemalloc.start()
    with pytest.raises(InputError, match="large cannot be unpacked"):
        lying.read("large", 2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20 + 2**23 * (method == zipfile.ZIP_LZMA)  # which has a dictionary of that size


def test_no_change_to_one_byte_gives_other_content_or_a_crash(tmp_path):
    files = {"a/1.txt": b"one", "a/2.txt": b"two"}
    data = write_zip(tmp_path / "a.zip", files).read_bytes()
    refused = 0
    for at in range(len(data)):
        changed = Zip(write(tmp_path / f"{at}.zip", data[:at] + bytes([data[at] ^ 0x81]) + data[at + 1 :]))
        try:
            assert {name: changed.read(name, 100) for name in files} == files
        except InputError:
            refused += 1
    assert refused > 50
