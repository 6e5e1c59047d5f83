"""The description of a scene: a seed, and one field for each difficulty."""

import zlib
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 480, 320
MAX_CAMERA_SHIFT = 32


@dataclass(frozen=True)
class Scene:
    """The defaults give an easy scene. Changing one field leaves everything that it does not describe as it was."""

    seed: int
    length: int = 56  # frames
    size: float = 52.0  # the side of a square as large as the target's first box, in pixels
    speed: float = 3.0  # pixels a frame
    scale_change: float = 1.0  # the factor that the target's sides reach in mid-scene
    aspect_change: float = 1.0  # the same for its width over its height
    rotation: float = 0.0  # degrees turned, in the image plane, by the last frame
    viewpoint: float = 0.0  # degrees by which its surface turns away, bringing an unseen side into view
    deformation: float = 0.0  # how far it bends; 1 is as far as an animal would
    bends_in_place: bool = False  # bending leaves its centre of mass on the path, and so adds no speed
    blur: float = 0.0  # the part of a frame's time for which the shutter is open
    lighting: float = 0.0  # 0 to 1: how much of the light goes at the darkest moment
    dimming: float = 0.0  # how many times the light halves by mid-scene, to stay so
    camera: float = 0.0  # how far the camera sways, in pixels, up to MAX_CAMERA_SHIFT
    distractors: int = 0  # objects that keep near the target and never hide it
    likeness: float = 0.0  # 0 to 1: distractors range from unrelated to identical
    swinging: bool = False  # distractors swing to and fro behind the target, and do not just circle it
    crossings: int = 0  # identical objects that each cross the target's path once, in front of it or behind
    occlusion: float = 0.0  # the share of the target that a passing object hides
    occlusion_frames: int = 6  # for how long it hides that share
    occlusion_end: int | None = None  # the first frame after that; by default the occlusion is in mid-scene
    occluder_pace: float = 0.2  # how fast it comes and goes, at least, in its own radii a frame
    out_of_view_frames: int = 0  # for how long, at least, the target is wholly outside the frame
    bounce: int | None = None  # the path is a V at an edge, with the target wholly outside for just so many frames

    def random(self, purpose: str) -> np.random.Generator:
        """Each purpose has a stream of its own, which is what keeps the fields independent."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])


def scene_seed(dataset: str, split: str, index: int) -> int:
    """No two splits or datasets share a seed, so none share a texture or a path."""
    return int.from_bytes(f"{dataset}/{split}/{index}".encode())
