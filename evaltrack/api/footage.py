"""What `track` and `render` read and write: the user's footage, and videos that replace nothing unasked."""

import logging
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import cv2

from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of
from evaltrack.dataset_adapters import video
from evaltrack.dataset_adapters.frames import FolderFrames, is_image
from evaltrack.dataset_adapters.sequence import Frames
from evaltrack.reporting.overlay import Layer, drawn
from evaltrack.running.progress import progress_bar

log = logging.getLogger("evaltrack")

# FFmpeg would also open a text file, as a film of that text, and a playlist, which may name other hosts.
SUFFIXES = (*video.SUFFIXES, ".gif", ".ts", ".mts", ".m2ts", ".3gp", ".flv", ".ogv")
USUAL_RATE = 30
NEEDS_EXTRA = "Writing a video needs PyAV: pip install 'evaltrack[video]'"


def can_write_video() -> bool:
    return find_spec("av") is not None


def open_footage(path: Path) -> Frames:
    if path.is_dir():
        if not any(is_image(file.name) for file in path.iterdir()):
            raise InputError(f"{path} holds no images. Give the folder of the frames themselves, or a video file.")
        return FolderFrames(path)
    if not path.is_file():
        raise InputError(f"There is no video or folder {path}.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not a video. Give a folder of frames, or one of {', '.join(SUFFIXES)}.")
    return video.VideoFrames(path)


def stated_length(frames: Frames) -> int:
    """Without decoding anything. A video's is an estimate, and 0 if it has none."""
    if isinstance(frames, video.VideoFrames):
        return max(int(cv2.VideoCapture(str(frames.path.absolute()), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    return len(frames)


def check_rate(fps: float | None) -> None:
    if fps is not None and not 0.01 <= fps <= 1000:
        raise InputError(f"--fps must be from 0.01 to 1000, not {fps}.")


def video_path(out: str | Path, stem: str) -> Path:
    """`out` is an MP4 file, or the folder for one."""
    out = Path(out).expanduser()
    if out.is_dir() or not (out.suffix or out.exists()):
        return out / f"{stem}.mp4"
    if out.suffix.lower() != ".mp4":
        raise InputError(f"--out {out} should name an .mp4 file, or a folder.")
    return out


def reserve(outputs: list[Path], sources: list[Frames], overwrite: bool) -> None:
    """Before any work, so that none is done in vain."""
    inputs = [frames.path for frames in sources if isinstance(frames, video.VideoFrames)]
    for path in outputs:
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"{path} is the video to be read. Choose another --out.")
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Choose another --out, or add --overwrite.")
        path.parent.mkdir(parents=True, exist_ok=True)


def write_video(frames: Frames, layers: list[Layer], path: Path, fps: float | None) -> int:
    from evaltrack.reporting.movie import frame_rate, write_movie  # only with the extra

    own = frame_rate(frames.path) if fps is None and isinstance(frames, video.VideoFrames) else None
    rate = Fraction(fps or own or USUAL_RATE).limit_denominator(1001)
    with progress_bar(f"Drawing {path.name}", max(len(layer.boxes) for layer in layers), "frames", delay=2) as bar:
        bar.iterable = drawn(frames, layers)
        return write_movie(bar, path, rate)


def warn_of_lengths(frames: Frames, count: int, layers: list[Layer]) -> None:
    for layer in layers:
        if len(layer.boxes) != count:
            log.warning(f"{frames} has {count_of(count, 'frame')}, but {layer.name} has {len(layer.boxes)} rows.")
