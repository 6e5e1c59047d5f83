import shutil
import sys
import tracemalloc
from fractions import Fraction

import layouts
import numpy as np
import pytest

import evaltrack
from evaltrack.core.textfiles import read_boxes

av = pytest.importorskip("av", reason="needs the video extra")

CLIP = layouts.moving_square(8)
ORANGE, BLUE = (255, 156, 64), (64, 163, 255)


class Bright(evaltrack.Tracker):
    """The box around whatever is white."""

    def init(self, frame, box):
        pass

    def update(self, frame):
        rows, columns = np.nonzero(frame.min(axis=2) > 160)
        return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1], 0.5


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(path, frames, rate=30, rotation=0, times=None, codec="libx264"):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate)
        stream.height, stream.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for image, time in zip(frames, times or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = time
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def stills(folder, frames):
    for number, frame in enumerate(frames, 7):  # 10.png sorts before 7.png as text
        layouts.write(folder / f"{number}.png", layouts.encode(frame, ".png"))
    return folder


def watch(path):
    with av.open(path) as file:
        stream = file.streams.video[0]
        assert (stream.codec_context.name, stream.format.name) == ("h264", "yuv420p")
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(stream)], stream.average_rate


def enlarged(clip, times=8):
    return layouts.Clip([frame.repeat(times, 0).repeat(times, 1) for frame in clip.frames], clip.boxes * times)


def line_colour(frame, box):
    x, y, _, height = np.rint(box).astype(int)
    return frame[y + height // 2, x - 1]


def test_the_boxes_are_saved_and_drawn_at_the_rate_of_the_source(tmp_path):
    clip, rate = enlarged(CLIP), Fraction(24000, 1001)
    tracked = evaltrack.track(film(tmp_path / "a b é.mov", clip.frames, rate), Bright, clip.boxes[0])
    assert tracked.boxes.as_posix() == "results/videos/a b é-Bright.txt"
    np.testing.assert_allclose(read_boxes(tracked.boxes), clip.boxes, atol=1)
    assert tracked.boxes.with_name("a b é-Bright_confidence.txt").read_text().split() == ["nan"] + ["0.5"] * 7
    frames, found = watch(tracked.video)
    assert found == rate
    for frame, box in zip(frames, tracked.table.to_numpy()[:, :4], strict=True):
        np.testing.assert_allclose(line_colour(frame, box), ORANGE, atol=60)


def test_a_phone_video_is_tracked_and_written_upright(tmp_path):
    stored = [np.rot90(frame) for frame in CLIP.frames]
    tracked = evaltrack.track(film(tmp_path / "phone.mp4", stored, rotation=-90), Bright, "8, 16, 16, 16")
    np.testing.assert_allclose(read_boxes(tracked.boxes), CLIP.boxes, atol=1)
    assert watch(tracked.video)[0][0].shape == CLIP.frames[0].shape


def test_a_recording_that_misstates_its_rate_keeps_its_length(tmp_path):
    source = film(tmp_path / "screen.mkv", CLIP.frames, 1000, times=[0, 90, 200, 310, 400, 480, 600, 700])
    assert watch(evaltrack.track(source, "static", CLIP.boxes[0]).video)[1] == 10


def test_a_folder_of_odd_frames_plays_in_a_browser(cli, tmp_path):
    folder = stills(tmp_path / "frames", [frame[:47, :95] for frame in CLIP.frames])
    done = cli("track", folder, "--tracker", "static", "--box", "8,16,16,16", "--fps", 16, "--out", "seen.mp4")
    assert (done.status, done.out.split()) == (0, ["seen.txt", "seen.mp4"])
    assert [layouts.index_of(frame[40:]) for frame in watch("seen.mp4")[0]] == pytest.approx(range(8), abs=1)

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium (Debian: apt-get install chromium)")
    from playwright.sync_api import sync_playwright

    play = """async video => {
        await video.play();
        await new Promise((ended, failed) => { video.onended = ended; video.onerror = failed });
        return [video.videoWidth, video.videoHeight, video.currentTime];
    }"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(layouts.write(tmp_path / "page.html", "<video muted src=seen.mp4></video>").as_uri())
        assert page.eval_on_selector("video", play) == [96, 48, pytest.approx(0.5, abs=0.01)]


def test_frames_are_not_kept(tmp_path):
    frame = np.zeros((240, 320, 3), np.uint8)
    short, long = (film(tmp_path / f"{count}.avi", [frame] * count, codec="mpeg4") for count in (2, 100))
    evaltrack.track(short, "static", "1,1,9,9")  # whatever is imported on the way
    tracemalloc.start()
    evaltrack.track(long, "static", "1,1,9,9")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * frame.nbytes


def test_without_the_extra_the_boxes_are_saved_and_can_be_drawn_later(cli, tmp_path, monkeypatch):
    source = film(tmp_path / "a.mp4", CLIP.frames)
    later = "render", "results/videos/a-static.txt", "--video", source
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "av", None)
        done, refused = cli("track", source, "--tracker", "static", "--box", "8,16,16,16"), cli(*later)
    assert done.status == 0 and "evaltrack[video]" in done.err and len(read_boxes(tmp_path / done.out.strip())) == 8
    assert refused.status == 2 and "evaltrack[video]" in refused.err
    assert len(watch(cli(*later).out.strip())[0]) == 8


@pytest.mark.parametrize("fault", ["damaged", "other size", "nothing white"])
def test_a_run_that_stops_keeps_its_boxes_apart(tmp_path, fault):
    folder = stills(tmp_path / "frames", CLIP.frames)
    odd = {"other size": CLIP.frames[0][1:], "nothing white": 0 * CLIP.frames[0]}
    layouts.write(folder / "12.png", layouts.encode(odd[fault], ".png") if fault in odd else b"noise")
    with pytest.raises(evaltrack.InputError, match=r"12\.png|rame 6"):
        evaltrack.track(folder, Bright, CLIP.boxes[0], out="out")
    [left] = (tmp_path / "out").iterdir()
    assert left.name == "frames-Bright_unfinished.txt" and read_boxes(left).tolist() == CLIP.boxes[:5].tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"box": "1,2,3"}, "four numbers"),
        ({"box": "x,y,w,h"}, "four numbers"),
        ({"box": "0.1,0.2,0.3,0.4"}, "one pixel or more"),
        ({"box": "nan,1,5,5"}, "finite"),
        ({"box": "96,0,10,10"}, "lies outside the first frame, which is 96 wide and 48 high"),
        ({"box": "0,0,1e9,1e9"}, "mostly outside"),
        ({"video": "none.mp4"}, "no video or folder"),
        ({"video": "notes.txt"}, "not a video"),
        ({"video": "empty.mp4"}, "cannot be read"),
        ({"video": "."}, "holds no images"),
        ({"out": "a.mp4", "overwrite": True}, "video to be read"),
        ({"out": "link.mp4", "overwrite": True}, "video to be read"),
        ({"out": "notes.mp4"}, "notes.txt exists"),
        ({"out": "a.avi"}, "an .mp4 file"),
        ({"fps": 0}, "--fps"),
    ],
)
def test_mistakes_are_explained_and_change_no_file(tmp_path, changes, message):
    (tmp_path / "link.mp4").symlink_to(film(tmp_path / "a.mp4", CLIP.frames))
    layouts.write(tmp_path / "notes.txt", "mine\n" * 500)
    layouts.write(tmp_path / "empty.mp4", b"")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(evaltrack.InputError, match=message):
        evaltrack.track(**{"video": "a.mp4", "tracker": "static", "box": "8,16,16,16"} | changes)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_sequence_is_rendered_with_several_trackers_and_the_truth(cli, tmp_path):
    clip = enlarged(CLIP)
    truth, above, below = (
        clip.boxes.copy(),
        clip.boxes + np.array([300, -99, 0, 0]),
        clip.boxes + np.array([300, 99, 0, 0]),
    )
    truth[3], below[5], below[6] = 0, np.nan, [-1e300, 0, 1e308, 1e308]
    layouts.folder(tmp_path / "data", {"a": layouts.Clip(clip.frames, truth), "b": CLIP})
    layouts.write(tmp_path / "above" / "a.txt", layouts.rows(above))
    layouts.write(tmp_path / "below" / "a.txt", layouts.rows(below[:7]))
    command = "render", "above", "Mine=below", "--dataset", "folder=data"
    assert "no results for b" in cli(*command).err and "give --out a folder" in cli(*command, "--out", "a.mp4").err

    done = cli(*command, "--sequences", "a")
    assert done.out == "results/videos/folder-a.mp4\n" and "Mine has 7 rows" in done.err
    frames, rate = watch(done.out.strip())
    assert (len(frames), rate) == (8, 30)
    for boxes, colour in (truth, (255, 255, 255)), (above, ORANGE), (below, BLUE):
        np.testing.assert_allclose(line_colour(frames[2], boxes[2]), colour, atol=60)
    assert (
        line_colour(frames[3], clip.boxes[3]).max() < 100
        and line_colour(frames[5], below[4] + [16, 0, 0, 0]).max() < 100
    )
    assert (
        cli(*command, "--sequences", "a").status == 2 and cli(*command, "--sequences", "a", "--overwrite").status == 0
    )


def test_what_a_tracker_prints_stays_off_standard_output(tmp_path, capsys):
    class Chatty(Bright):
        def __init__(self, word):
            print(word)

    evaltrack.track(stills(tmp_path / "frames", CLIP.frames), Chatty, CLIP.boxes[0], set=["word=chatter"])
    printed = capsys.readouterr()
    assert "chatter" in printed.err and not printed.out
