"""Turns shots into crops and labels. A sample depends on its seed and number alone, so a run can resume anywhere."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.transt.architecture import TEMPLATE_CONTEXT, Architecture
from evaltrack.trackers.transt.crops import Window
from evaltrack.training import colours
from evaltrack.training.recipes import Sampling
from evaltrack.training.shots import Footage, Shot, pick, video_frames
from evaltrack.training.sources import Sources
from evaltrack.training.staging import Stage

LOST_SHARE = 0.15  # of sightings, those that may be of anything nearby
ABSENT_SHIFT = 2.8  # in target sizes; a window reaches 2
UNSTEADY_SHARE = 0.25
UNSTEADINESS = 0.6  # spread of the logarithm of how far windows wander


class Sample(NamedTuple):
    """Boxes are crop boxes. In a batch, every field has one more dimension in front."""

    template: Tensor  # (side, side, 3), or the backbone's features of that
    search: Tensor  # (frames, side, side, 3), likewise
    colours: Tensor  # (1 + frames, 3, 4), still to be applied
    template_box: Tensor
    boxes: Tensor  # (frames, 4)
    windows: Tensor  # (frames, 4): each search window within the one before it
    sightings: Tensor  # (frames, 4): windows around where a tracker might have seen the target

    @property
    def is_fused(self) -> bool:
        """Whether a batch holds fused tokens: (batch, frames, tokens, width)."""
        return self.search.ndim == 4


class Samples(Dataset[Sample]):
    def __init__(self, sources: Sources, sampling: Sampling, architecture: Architecture, seed: int) -> None:
        self.sources, self.sampling, self.architecture, self.seed = sources, sampling, architecture, seed
        self.stills = [still for stills in sources.stills for still in stills]
        self.cut_outs = [still for still in self.stills if still.polygons] or self.stills

    def __getitem__(self, index: int) -> Sample:
        random, staged = np.random.default_rng([self.seed, index]), self.sampling.staged
        shot = self._staged_shot(random) if staged else self._plain_shot(random)
        windows = [_window(shot.boxes[0], TEMPLATE_CONTEXT), *self._search_windows(random, shot.boxes[1:])]
        sizes = [self.architecture.template_size] + [self.architecture.search_size] * self.sampling.frames
        crops = [shot.render(frame, windows[frame], size) for frame, size in enumerate(sizes)]
        boxes = np.stack([self._label(*entry) for entry in zip(shot.boxes, windows, sizes, strict=True)])
        moves = np.stack(
            [old.crop_box(new.box) for old, new in zip([windows[1], *windows[1:]], windows[1:], strict=False)]
        )
        if staged:
            crops = _degraded(random, crops)
            if random.random() < 0.5:
                crops = [image[:, ::-1].copy() for image in crops]
                boxes[:, 0], moves[:, 0] = 1 - boxes[:, 0], 1 - moves[:, 0]
            matrices = colours.grading(random, len(crops))
        else:
            matrices = colours.brightness(random, random.random() < 0.05, len(crops))
        sightings = _sightings(random, boxes[1:])
        numbers = (
            torch.tensor(array, dtype=torch.float32) for array in (matrices, boxes[0], boxes[1:], moves, sightings)
        )
        return Sample(torch.from_numpy(crops[0]), torch.from_numpy(np.stack(crops[1:])), *numbers)

    def _plain_shot(self, random: Generator) -> Shot:
        videos, stills = self.sources.videos, self.sources.stills
        choice = random.integers(len(videos) + len(stills))
        if choice < len(videos):
            images, boxes = video_frames(random, videos[choice], self.sampling)
            return Shot(list(map(Footage, images)), boxes)
        still, count = pick(random, stills[choice - len(videos)]), 1 + self.sampling.frames
        return Shot([Footage(still.image())] * count, np.tile(still.box, (count, 1)))

    def _staged_shot(self, random: Generator) -> Shot:
        stage = Stage(random, self.stills, self.sampling.frames, self.sampling.copy_share)
        if self.cut_outs and self.sampling.twin_share and random.random() < self.sampling.twin_share:
            return stage.with_twins(pick(random, self.cut_outs))
        if self.stills and (not self.sources.videos or random.random() < self.sampling.still_share):
            return stage.from_still(pick(random, self.stills))
        return stage.from_video(*video_frames(random, pick(random, self.sources.videos), self.sampling))

    def _search_windows(self, random: Generator, boxes: Boxes) -> list[Window]:
        """Around each true box, with a jitter that passes evenly from one random draw to another.

        Windows that follow keep one jitter and lag a frame behind, so a steady target holds still in its crop.
        """
        sampling, count = self.sampling, len(boxes)
        blend = np.linspace([1, 0], [0, 1], count)
        growth, shift = random.normal(0, sampling.scale_jitter, (2, 2)), random.uniform(-0.5, 0.5, (2, 2))
        noise = random.normal(0, sampling.window_noise, (count, 2))
        if sampling.follow:
            blend = blend[[0] * count]
            boxes = np.vstack([[*(2 * boxes[0, :2] - boxes[min(1, count - 1), :2]), *boxes[0, 2:]], boxes[:-1]])
        growth, shift = blend @ growth, blend @ shift * sampling.shift
        if sampling.wander:
            growth = random.normal(0, sampling.scale_jitter, (count, 2))
            noise = noise.cumsum(axis=0) * random.lognormal(0, UNSTEADINESS)
        else:
            if sampling.follow and random.random() < UNSTEADY_SHARE:  # memory must not be trusted blindly
                noise *= random.uniform(3, 15)
            if sampling.window_noise:
                growth += random.normal(0, 2 * sampling.window_noise, (count, 1))
        shift += noise
        if sampling.absent_share:
            absent = random.random(count) < sampling.absent_share
            shift[absent] *= ABSENT_SHIFT / np.abs(shift[absent]).max(axis=1, keepdims=True)
        sizes = boxes[:, 2:] * np.exp(growth)
        centres = boxes[:, :2] + boxes[:, 2:] / 2 + shift * sizes.mean(axis=1, keepdims=True)
        return [Window.around(*pair, self.architecture.search_context) for pair in zip(centres, sizes, strict=True)]

    def _label(self, box: Boxes, window: Window, size: int) -> Boxes:
        label = window.crop_box(box)
        if not self.architecture.tracking.exact_origin:  # TransT puts the unrounded centre at pixel (size − 1) / 2
            label[:2] = (size - 1) / 2 / size + (box[:2] + box[2:] / 2 - window.centre) / window.side
        return label


def recall_lag(frames: int) -> int:
    """After how many frames a sighting is the recent target. The first frames recall the last ones'."""
    return max(frames // 4, 1)


def _sightings(random: Generator, boxes: Boxes) -> Boxes:
    """Around the target, with a tracker's errors. Each is scaled as the crop that recalls it, so tells no size."""
    count, sizes = len(boxes), np.sqrt(boxes[:, 2:].prod(axis=1, keepdims=True))
    errors = random.normal(0, 0.09, (count, 2)) * random.lognormal(0, 0.5, (count, 1))
    errors = np.where(random.random((count, 1)) < LOST_SHARE, random.uniform(-1.3, 1.3, (count, 2)), errors)
    sides = sizes / np.roll(sizes, -recall_lag(count)) * random.lognormal(0, 0.06, (count, 1))
    return np.hstack([boxes[:, :2] + sizes * errors, sides, sides])


def _window(box: Boxes, context: float) -> Window:
    return Window.around(box[:2] + box[2:] / 2, box[2:], context)


def _degraded(random: Generator, crops: list[Image]) -> list[Image]:
    """As a camera would: a small target has few pixels, a moving one is smeared, and video is compressed."""
    scale = random.uniform(0.2, 0.7) if random.random() < 0.4 else 1.0
    scales = np.minimum(scale * random.lognormal(0, 0.25 if scale < 1 else 0, 2), 1)
    quality = int(random.integers(30, 90)) if random.random() < 0.5 else None
    degraded: list[Image] = []
    for index, image in enumerate(crops):
        size = len(image)
        if random.random() < (0.15 if index else 0.04):
            image = np.asarray(cv2.filter2D(image, -1, _smear(random)))
        small = max(round(size * scales[min(index, 1)]), 8)
        image = np.asarray(cv2.resize(image, (small, small), interpolation=cv2.INTER_AREA))
        if quality:
            image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1))
        degraded.append(np.asarray(cv2.resize(image, (size, size))))
    return degraded


def _smear(random: Generator) -> np.ndarray:
    kernel = np.zeros((9, 9), np.float32)
    x, y = (int(offset) for offset in random.integers(-4, 5, 2))
    cv2.line(kernel, (4 - x, 4 - y), (4 + x, 4 + y), (1,))
    return kernel / kernel.sum()
