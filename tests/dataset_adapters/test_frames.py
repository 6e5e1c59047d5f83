import io
import pickle
import struct
import zlib

import numpy as np
import PIL.Image
import pytest
from layouts import encode, index_of, moving_square, write, write_frames, write_video, write_zip

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.frames import FolderFrames, ZipFrames
from evaltrack.dataset_adapters.images import decode
from evaltrack.dataset_adapters.video import VideoFrames

CLIP = moving_square(12)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "format"),
    [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGB", "PNG"), ("RGBA", "PNG"), ("P", "PNG"), ("RGB", "WEBP")],
)
def test_any_image_gives_the_rgb_that_pillow_reads(mode, format):
    data = saved(PIL.Image.fromarray(CLIP.frames[5]).convert(mode), format)
    frame = decode(data, "frame")
    assert frame.dtype == np.uint8
    np.testing.assert_allclose(frame, np.asarray(PIL.Image.open(io.BytesIO(data)).convert("RGB")), atol=2)


def test_exif_rotation_is_ignored_with_one_warning_a_folder(tmp_path, caplog):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    for number in (1, 2):
        write(tmp_path / f"{number}.jpg", saved(PIL.Image.fromarray(CLIP.frames[0]), "JPEG", exif=exif))
    assert [frame.shape for frame in FolderFrames(tmp_path)] == [(48, 96, 3)] * 2
    assert caplog.text.count("EXIF") == 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.95])
def test_a_cut_file_is_refused_by_name(suffix, share):
    data = encode(np.random.default_rng(0).integers(0, 255, (64, 64, 3), dtype=np.uint8), suffix)
    with pytest.raises(InputError, match="frame-7"):
        decode(data[: int(share * len(data))], "frame-7")


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    data = encode(CLIP.frames[0], ".png")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(InputError, match="limit"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], "huge.png")


@pytest.mark.parametrize("pattern", ["{}.jpg", "{:05d}.JPG", "frame {}.png", "кадр_{}.JPEG"])
def test_frames_come_in_numeric_order_whatever_lies_beside_them(tmp_path, pattern):
    write_frames(tmp_path, CLIP.frames, pattern)
    for clutter in (".DS_Store", "._1.jpg", "Thumbs.db", "notes.txt"):
        write(tmp_path / clutter, "junk")
    assert [index_of(frame) for frame in FolderFrames(tmp_path)] == list(range(12))


def test_a_lost_or_doubled_frame_is_named(tmp_path):
    write_frames(tmp_path, CLIP.frames)
    write(tmp_path / "3.png", encode(CLIP.frames[2], ".png"))
    with pytest.raises(InputError, match="one frame too many"):
        len(FolderFrames(tmp_path, first_number=1))
    (tmp_path / "00000002.jpg").unlink()
    with pytest.raises(InputError, match="lacks frame number 2"):
        len(FolderFrames(tmp_path, first_number=1))


def test_a_zip_and_its_unpacked_copy_are_the_same_footage(tmp_path):
    write_frames(tmp_path / "frames", CLIP.frames, "{}.jpg", first=0)
    members = {f"clip/{path.name}": path.read_bytes() for path in sorted((tmp_path / "frames").iterdir())}
    zipped = ZipFrames(write_zip(tmp_path / "clip.zip", members | {"__MACOSX/clip/._0.jpg": "junk"}), 0)
    unpacked = FolderFrames(tmp_path / "frames", 0)
    np.testing.assert_array_equal(list(pickle.loads(pickle.dumps(zipped))), list(unpacked))
    np.testing.assert_array_equal(zipped[-2], unpacked[10])
    assert zipped.fingerprint() == unpacked.fingerprint()
    write(tmp_path / "frames" / "3.jpg", encode(np.zeros_like(CLIP.frames[0])))
    assert zipped.fingerprint() != unpacked.fingerprint()


def test_damaged_zips_and_videos_are_named(tmp_path):
    for frames in (ZipFrames(write(tmp_path / "a.zip", "junk")), VideoFrames(write(tmp_path / "a.mp4", "junk"))):
        with pytest.raises(InputError, match=frames.path.name):
            len(frames)


def test_indexing_a_video_in_any_order_gives_the_frames_of_a_plain_read(tmp_path):
    videos = [VideoFrames(write_video(tmp_path / f"{shade}.mp4", moving_square(30, shade).frames)) for shade in (0, 99)]
    in_order = [list(video) for video in videos]
    assert len(videos[0]) == 30
    assert np.abs(in_order[1][7].astype(int) - moving_square(30, 99).frames[7]).mean() < 5
    for which, index in np.random.default_rng(0).integers([0, -30], [2, 30], (60, 2)):
        np.testing.assert_array_equal(videos[which][index], in_order[which][index])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(videos[0]))[29], in_order[0][29])
    with pytest.raises(IndexError):
        videos[0][30]
