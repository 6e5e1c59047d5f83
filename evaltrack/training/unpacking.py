"""A video file is slow to read at random, so training decodes each once, into JPEGs that all its loaders share."""

import hashlib
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from evaltrack.core.boxes import Image
from evaltrack.core.files import write_text
from evaltrack.dataset_adapters.sequence import Frames
from evaltrack.dataset_adapters.video import VideoFrames
from evaltrack.training.sources import Sources


class UnpackedFrames(Frames):
    """Unpacked by the first process that needs them. Red and blue are swapped in the files, and back when read."""

    def __init__(self, video: VideoFrames, store: Path) -> None:
        status = video.path.stat()
        identity = ascii((str(video.path), status.st_size, status.st_mtime_ns))
        self.video, self.folder = video, store / hashlib.sha256(identity.encode()).hexdigest()[:16]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Image:
        path = self.folder / f"{range(len(self))[index]}.jpg"
        return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR))

    @cached_property
    def _count(self) -> int:
        done = self.folder / "count.txt"
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            if not done.exists():
                count = 0
                for count, frame in enumerate(self.video, 1):
                    data = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
                    (self.folder / f"{count - 1}.jpg").write_bytes(data.tobytes())
                write_text(done, str(count))
        return int(done.read_text())


def unpack_into(store: Path, sources: Sources) -> None:
    for sequence in (sequence for videos in sources.videos for video in videos for sequence in video):
        if isinstance(sequence.frames, VideoFrames):
            sequence.frames = UnpackedFrames(sequence.frames, store)
