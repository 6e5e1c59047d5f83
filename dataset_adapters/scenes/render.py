"""Paints any frame of a scene, without reference to the others."""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np

from evaltrack.core.boxes import Image
from evaltrack.dataset_adapters.scenes import textures
from evaltrack.dataset_adapters.scenes.body import Body, Floats, depth_inside
from evaltrack.dataset_adapters.scenes.geometry import arrange
from evaltrack.dataset_adapters.scenes.scene import HEIGHT, MAX_CAMERA_SHIFT, WIDTH, Scene
from evaltrack.dataset_adapters.sequence import Frames

_SIDE = textures.SKIN_SIDE
_V, _U = (np.mgrid[:_SIDE, :_SIDE] + 0.5) * 2 / _SIDE - 1  # the object's coordinates of a sprite's pixels


class SceneFrames(Frames):
    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    def __len__(self) -> int:
        return self.scene.length

    def __getitem__(self, index: int) -> Image:
        return _painter(self.scene).frame(range(len(self))[index])

    def __iter__(self) -> Iterator[Image]:
        return map(_Painter(self.scene).frame, range(len(self)))


@lru_cache(maxsize=32)  # about 1 MB each
def _painter(scene: Scene) -> "_Painter":
    return _Painter(scene)


class _Painter:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        geometry = arrange(scene)
        self._camera = geometry.camera.astype(int)
        self._bodies = [*geometry.behind, geometry.target, *geometry.in_front]
        self._ground = _ground(scene.seed)
        outlines = {body.look: body.outline for body in self._bodies}
        self._skins = {look: self._skin(look) for look in outlines}
        self._shapes = {look: _shape(outline) for look, outline in outlines.items()}
        self._sprites = {look: self._sprite(look, 0) for look in outlines}
        self._tint = scene.random("lighting").uniform(0.85, 1, 3)

    def frame(self, index: int) -> Image:
        scene = self._scene
        left, top = MAX_CAMERA_SHIFT - self._camera[index]
        image = self._ground[top : top + HEIGHT, left : left + WIDTH].copy()
        progress = index / max(scene.length - 1, 1)
        for body in self._bodies:
            turns = scene.viewpoint and body.look != "occluder"
            sprite = self._sprite(body.look, scene.viewpoint * progress) if turns else self._sprites[body.look]
            _paint(image, body, sprite, index, scene.blur)
        if scene.lighting or scene.dimming:
            gains = 1 - scene.lighting * self._tint * np.sin(1.5 * np.pi * progress) ** 2
            gains *= 0.5 ** (scene.dimming * min(2 * progress, 1))
            cv2.LUT(image, _bytes(np.arange(256)[:, None, None] * gains), image)
        return image

    def _skin(self, look: str) -> Floats:
        seed, likeness = self._scene.seed, self._scene.likeness
        skin = _own_skin(seed, look)
        return skin if look in ("target", "occluder") else likeness * _own_skin(seed, "target") + (1 - likeness) * skin

    def _sprite(self, look: str, degrees: float) -> Floats:
        """Colours, multiplied by the opacity that follows them as a fourth channel."""
        opacity, shading = self._shapes[look]
        skin = np.roll(self._skins[look], round(_SIDE * degrees / 180), axis=1)[:, _SIDE : 2 * _SIDE]
        return np.dstack([np.clip(skin * shading, 0, 255) * opacity, opacity]).astype(np.float32)


@lru_cache(maxsize=8)  # textures take longer than a short scene's frames, and a probe's levels share them
def _ground(seed: int) -> Image:
    margin = 2 * MAX_CAMERA_SHIFT
    return _bytes(textures.ground(Scene(seed).random("ground"), WIDTH + margin, HEIGHT + margin))


@lru_cache(maxsize=32)
def _own_skin(seed: int, look: str) -> Floats:
    random = Scene(seed).random(f"skin of {look}")
    if look == "occluder":
        return np.tile(cv2.resize(textures.ground(random, 2 * _SIDE, 2 * _SIDE), (_SIDE, _SIDE)), (1, 3, 1))
    return textures.skin(random)


def _shape(outline: Floats) -> tuple[Floats, Floats]:
    """Opacity, and the shading of a rounded body lit from the upper left."""
    depth = depth_inside(outline, _U, _V)[..., None]
    shading = 0.62 + 0.5 * np.sqrt(np.clip(2 * depth, 0, 1)) - 0.16 * (_U + _V)[..., None]
    return np.clip(0.5 + depth * _SIDE / 3, 0, 1), shading


def _paint(image: Image, body: Body, sprite: Floats, index: int, shutter: float) -> None:
    smear = shutter * (body.centres[index] - body.centres[max(index - 1, 0)])
    reach = int(np.abs(smear).max() / 2 + 0.5)
    corners = body.corners(index) + (reach + 2) * np.array([-1, -1, 1, 1])
    left, top, right, bottom = np.clip(corners, 0, [WIDTH, HEIGHT] * 2).astype(int)
    if left == right or top == bottom:
        return
    u, v = body.from_image(np.arange(left, right)[None] + 0.5, np.arange(top, bottom)[:, None] + 0.5, index)
    columns, rows = (((each + 1) * _SIDE / 2 - 0.5).astype(np.float32) for each in (u, v))
    patch = cv2.remap(sprite, columns, rows, cv2.INTER_LINEAR)
    if reach:
        patch = cv2.filter2D(patch, -1, _streak(smear, reach))
    region = image[top:bottom, left:right]
    region[:] = patch[..., :3] + (1 - patch[..., 3:]) * region + 0.5


def _streak(smear: Floats, reach: int) -> Floats:
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    x, y = np.round(reach + np.outer(smear, np.linspace(-0.5, 0.5, 64))).astype(int).clip(0, 2 * reach)
    np.add.at(kernel, (y, x), 1 / 64)
    return kernel


def _bytes(colours: Floats) -> Image:
    return np.clip(colours + 0.5, 0, 255).astype(np.uint8)
