"""PathTracker as a tracking dataset: the videos enlarged, with the target dot's box in every frame."""

from functools import partial

import numpy as np

from evaltrack.core.boxes import Image
from evaltrack.dataset_adapters.layout import Request
from evaltrack.dataset_adapters.pathtracker_videos import ZOOM, Condition, Videos, enlarged, generate
from evaltrack.dataset_adapters.sequence import Dataset, Frames, Labels, Sequence

CONDITION = Condition(frames=64, distractors=14)
COUNTS = {"test": 100, "val": 100, "train": 1000}


class DotFrames(Frames):
    def __init__(self, video: Videos) -> None:
        self.video = video

    def __len__(self) -> int:
        return self.video.paths.shape[2]

    def __getitem__(self, index: int) -> Image:
        index = range(len(self))[index]
        return enlarged(self.video.render(slice(index, index + 1))[0, 0])


def load(request: Request) -> Dataset:
    videos = Videos.join(generate(CONDITION, COUNTS[request.split], request.split))
    named = {f"pathtracker-{index + 1}": videos[index : index + 1] for index in range(len(videos))}
    sequences = [
        Sequence(name, partial(_labels, named[name]), DotFrames(named[name])) for name in request.choose(named)
    ]
    return Dataset("pathtracker", request.split, sequences, full_size=len(videos))


def _labels(video: Videos) -> Labels:
    corners = video.paths[0, 0, :, ::-1].astype(float)
    return Labels.always_present(ZOOM * np.hstack([corners, np.ones_like(corners)]))
