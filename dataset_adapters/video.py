"""Frames kept as one video file."""

import os
import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import cast

from evaltrack.core.boxes import Image
from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter, sha256
from evaltrack.dataset_adapters.images import MAX_PIXELS
from evaltrack.dataset_adapters.sequence import Frames

SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv")

# Each thread keeps only its latest reader open, however many videos a dataset has.
_latest = threading.local()


def is_video(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not is_clutter(name)


class VideoFrames(Frames):
    """Indexing decodes forward from the last frame asked for, or from the start: a seek can land on another frame."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Image:
        if index < 0:
            index += len(self)
        owner = (self, os.getpid())  # a forked process must not move its parent's file position
        if getattr(_latest, "owner", None) != owner or _latest.reader.position > index:
            _latest.reader, _latest.owner = _Reader(self.path), owner
        while index >= 0 and _latest.reader.advance():
            if _latest.reader.position > index:
                return _latest.reader.frame()
        raise IndexError(f"{self.path} has no frame at index {index}")

    def __iter__(self) -> Iterator[Image]:
        reader = _Reader(self.path)
        while reader.advance():
            yield reader.frame()

    def __str__(self) -> str:
        return str(self.path)

    def has_length(self, count: int) -> bool:
        return _Reader(self.path).stated_count == count or len(self) == count

    def fingerprint(self) -> str:
        return sha256(self.path)

    @cached_property
    def _count(self) -> int:
        """By decoding, since the count that a container states is an estimate."""
        reader = _Reader(self.path)
        while reader.advance():
            pass
        return reader.position


class _Reader:
    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # faults are reported here, with the file's name
        import cv2

        self._path = path
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        if not self._capture.isOpened():
            raise InputError(f"{path} cannot be read as a video. Restore it, or convert it to H.264 in MP4.")
        if self._capture.get(cv2.CAP_PROP_FRAME_WIDTH) * self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise InputError(f"{path} has frames of more than {MAX_PIXELS:,} pixels, the limit. Scale it down.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # upright, as players show it
        self.stated_count = int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        self.position = 0  # frames passed

    def advance(self) -> bool:
        found = self._capture.grab()
        self.position += found
        return found

    def frame(self) -> Image:
        import cv2

        decoded, image = self._capture.retrieve()
        if not decoded:
            raise InputError(f"Frame {self.position} of {self._path} is damaged. Restore the video.")
        return cast(Image, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
