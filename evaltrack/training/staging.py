"""Stretches a small training set: objects move over other backgrounds, among look-alikes and occluders."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from evaltrack.core.boxes import Boxes, Image
from evaltrack.dataset_adapters.coco import Still
from evaltrack.trackers.transt.crops import Window, mean_colour
from evaltrack.training.actors import Actor, Floats, Sprite, cut_out, cut_out_still, in_place
from evaltrack.training.colours import other_colours, relighting
from evaltrack.training.shots import Backdrop, Footage, Shot, pick

SIZE = 256.0  # of a staged target; large, so that rounding a window to whole pixels does not matter


class Stage:
    """Builds one shot. Distances are in target sizes."""

    def __init__(self, random: Generator, stills: list[Still], frames: int, copy_share: float = 0) -> None:
        self.random, self.stills, self.frames, self.copy_share = random, stills, frames, copy_share
        self.times = np.arange(frames)[:, None]

    def from_still(self, still: Still) -> Shot:
        camera = self._camera()
        path = self._path(self._speed())
        if still.polygons and self.random.random() < 0.7:
            target = self._actor(cut_out_still(still), SIZE * (camera + path), SIZE, agility=1)
            shot = Shot(self._wallpapers(camera), self._boxes(target), [target])
            return self._crowded(shot, target, cut_free=True)

        image, box = still.image(), still.box
        if self.random.random() < 0.35:
            box = self._part(box)
        scene = self._actor(in_place(image, box), SIZE * (camera + path), SIZE, agility=0.5)
        plain: list[Backdrop] = [partial(_plain, mean_colour(image))] * (self.frames + 1)
        shot = Shot(plain if self.random.random() < 0.4 else self._wallpapers(camera), self._boxes(scene), [scene])
        if self.random.random() < 0.5:
            return shot
        likeness = cut_out_still(still) if box is still.box else cut_out(image, box)
        return self._crowded(shot, replace(scene, sprite=likeness), cut_free=False)

    def with_twins(self, still: Still) -> Shot:
        """Exact copies cross the target's path, before or behind it: only their motion tells them apart."""
        camera = self._camera() * (self.random.random() < 0.4)
        course = self._path(self._speed())
        target = self._actor(cut_out_still(still), SIZE * (camera + course), SIZE, agility=0.6)
        twins = [
            replace(target, centres=SIZE * (camera + self._crossing(course)))
            for _ in range(pick(self.random, [1, 1, 2]))
        ]
        place = self.random.integers(len(twins) + 1)
        return Shot(self._wallpapers(camera), self._boxes(target), [*twins[:place], target, *twins[place:]])

    def from_video(self, images: list[Image], boxes: Boxes) -> Shot:
        surround = None
        if self.stills and self.random.random() < 0.5:  # around a large target, plain padding gives the answer away
            image, scale, middle = self._wallpaper()
            surround = partial(_papered, image, scale * SIZE / np.sqrt(boxes[0, 2:].prod()), middle, boxes[0, :2])
        shot = Shot([Footage(image, surround) for image in images], boxes)
        if self.random.random() < 0.6:
            return shot
        centres, sizes = shot.boxes[:, :2] + shot.boxes[:, 2:] / 2, shot.boxes[:, 2:]
        window = Window(centres[1], int(sizes[1].max()) + 2)
        box = window.crop_box(shot.boxes[1]) * 96
        likeness = cut_out(shot.render(1, window, 96), np.concatenate([box[:2] - box[2:] / 2, box[2:]]))
        target = self._actor(likeness, centres, np.sqrt(sizes.prod(axis=1))[:, None, None], agility=0.5)
        return self._crowded(shot, target, cut_free=False)

    def _crowded(self, shot: Shot, target: Actor, cut_free: bool) -> Shot:
        """Only a target that was cut free can have others behind it."""
        random = self.random
        sizes = np.sqrt(shot.boxes[:, 2:].prod(axis=1))[:, None]
        behind: list[Actor] = []
        in_front: list[Actor] = []
        for _ in range(random.integers(0, 5 if cut_free else 3)):
            centres = target.centres + sizes * self._nearby(0.5 if cut_free else 1.0, 2.2)
            other = self._distractor(target.sprite, centres, sizes[..., None] * random.lognormal(0, 0.15))
            (behind if cut_free else in_front).append(other)
        if random.random() < 0.25:
            centres = target.centres + sizes * self._nearby(0.45, 0.9)
            centres[0] += 10 * sizes[0]  # the template stays clear
            size = sizes[..., None] * random.uniform(0.5, 1.0)
            in_front.append(self._distractor(target.sprite, centres, size, alike=0.15))
        return replace(shot, actors=behind + shot.actors + in_front)

    def _distractor(self, target: Sprite, centres: Floats, size: Floats, alike: float = 0.4) -> Actor:
        """The target in other colours, or another object of much its shape, sometimes in the target's colour."""
        random = self.random
        if not self.stills or random.random() < alike:
            actor = self._actor(target, centres, size, agility=1.3)
            if self.copy_share and random.random() < self.copy_share:
                return actor
            return replace(actor, tints=np.broadcast_to(other_colours(random, target.colour), actor.tints.shape))
        candidates = [pick(random, self.stills) for _ in range(8)]
        aspect = target.extent[0] / target.extent[1]
        still = min(
            candidates, key=lambda each: abs(np.log(each.box[2] / each.box[3] / aspect)) + 9 * (not each.polygons)
        )
        actor = self._actor(cut_out_still(still), centres, size, agility=1)
        if random.random() < 0.4:
            actor.tints[:, :, 3] += target.colour - actor.sprite.colour
        return actor

    def _crossing(self, course: Floats) -> Floats:
        """A path that meets `course` at an angle, in the first half of the shot."""
        random = self.random
        meeting = 1 + int((self.frames - 1) * random.uniform(0.15, 0.55))
        velocity = course[meeting + 1] - course[meeting] if self.frames > 1 else self._heading(0.1)
        turn = _rotation(np.array(random.choice([-1, 1]) * random.uniform(0.7, np.pi)))
        path = self._path(np.hypot(*velocity) * random.lognormal(0, 0.2), turn @ velocity)
        path += course[meeting] - path[meeting] + random.normal(0, pick(random, [0.03, 0.06, 0.3]), 2)
        path[0] += 10  # out of the template
        return path

    def _actor(self, sprite: Sprite, centres: Floats, size: Floats | float, agility: float) -> Actor:
        """Each actor looks one way in the template, and changes gradually from another through the search frames."""
        random = self.random
        spread = agility * random.uniform(0.3, 1.5) * np.array([0.2, 0.14, 0.08, 0.04, 0.04])
        first, second, change = random.normal(0, spread, (3, 5))
        angle, stretch, shear, *waves = np.vstack([first, second + 0.12 * change * self.times]).T
        angle = angle + random.normal(0, 0.3) * (agility >= 1)
        if random.random() < 0.06 * agility:
            angle[0] += random.uniform(-np.pi, np.pi)
        shape = np.zeros((self.frames + 1, 2, 2))
        shape[:, 0, 0], shape[:, 1, 1], shape[:, 0, 1] = np.exp(stretch), np.exp(-stretch), shear
        shape[:, :, 0] *= random.choice([1, -1])
        shape[0, :, 0] *= -1 if random.random() < 0.2 * agility else 1
        phases = np.vstack([random.uniform(0, 7, 2), random.uniform(0, 7, 2) + random.normal(0, 0.5, 2) * self.times])
        bends = np.stack([np.stack(waves, axis=1), phases], axis=-1)
        tints = np.stack([relighting(random, 0.12), *[relighting(random, 0.12)] * self.frames])
        return Actor(sprite, centres, size * _rotation(angle) @ shape, bends, tints)

    def _boxes(self, actor: Actor) -> Boxes:
        return np.stack([actor.box(frame) for frame in range(self.frames + 1)])

    def _part(self, box: Boxes) -> Boxes:
        """A target is often part of something, such as a head."""
        size = np.sqrt(box[2:].prod()) * self.random.uniform(0.25, 0.55) * self.random.lognormal(0, 0.15, 2)
        place = (0.5, 0) if self.random.random() < 0.4 else self.random.uniform(0, 1, 2)
        return np.concatenate([box[:2] + (box[2:] - size) * place, size])

    def _speed(self) -> float:
        return float(self.random.lognormal(np.log(0.16), 0.5))

    def _heading(self, length: float) -> Floats:
        angle = self.random.uniform(0, 2 * np.pi)
        return length * np.array([np.cos(angle), np.sin(angle)])

    def _path(self, speed: float, direction: Floats | None = None) -> Floats:
        start = self.random.uniform(0, 2 * np.pi) if direction is None else np.arctan2(direction[1], direction[0])
        angles = start + self.random.normal(0, 0.06) * (self.times - self.frames / 2)
        steps = speed * np.hstack([np.cos(angles), np.sin(angles)])
        return np.vstack([self.random.normal(0, 0.7, 2), np.cumsum(steps, axis=0) - steps.sum(axis=0) / 2])

    def _nearby(self, nearest: float, furthest: float) -> Floats:
        """Offsets from the target that pass it at a distance between these two."""
        template, closest = (self._heading(self.random.uniform(nearest, furthest)) for _ in range(2))
        drift = np.array([-closest[1], closest[0]]) / np.hypot(*closest) * self.random.normal(0, 0.15)
        return np.vstack([template * 1.3, closest + drift * (self.times - self.random.integers(self.frames))])

    def _camera(self) -> Floats:
        """How far the whole picture has moved: mostly not at all, sometimes in a pan with shakes and jolts."""
        random = self.random
        steps = self._heading(random.exponential(0.15)) + random.normal(
            0, random.exponential(0.08), (self.frames + 1, 2)
        )
        steps[random.random(self.frames + 1) < 0.08] += self._heading(random.uniform(0.4, 1.2))
        return np.cumsum(steps, axis=0) * (random.random() < 0.35)

    def _wallpapers(self, camera: Floats) -> list[Backdrop]:
        papers = [self._wallpaper()] * (self.frames + 1)
        if self.random.random() < 0.5:
            papers[0] = self._wallpaper()
        return [partial(_papered, *paper, SIZE * shift) for paper, shift in zip(papers, camera, strict=True)]

    def _wallpaper(self) -> tuple[Image, float, Floats]:
        image = pick(self.random, self.stills).image()
        size = np.array(image.shape[1::-1])
        return image, size.min() / SIZE / self.random.uniform(3, 9), size * self.random.uniform(0.2, 0.8, 2)


def _rotation(angles: Floats) -> Floats:
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([np.stack([cos, -sin], axis=-1), np.stack([sin, cos], axis=-1)], axis=-2)


def _plain(colour: tuple[int, ...], window: Window, size: int) -> Image:
    return np.full((size, size, 3), colour, np.uint8)


def _papered(image: Image, scale: float, middle: Floats, shift: Floats, window: Window, size: int) -> Image:
    matrix = np.column_stack([np.eye(2) * scale * window.side / size, middle + scale * (window.origin - shift)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT))
