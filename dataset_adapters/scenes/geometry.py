"""Where every object is in every frame of a scene. Nothing here needs a texture, so labels are cheap."""

from dataclasses import dataclass, replace

import numpy as np

from evaltrack.dataset_adapters.scenes.body import ANGLES, Body, Floats, random_outline
from evaltrack.dataset_adapters.scenes.scene import HEIGHT, MAX_CAMERA_SHIFT, WIDTH, Scene

_FRAME = np.array([WIDTH, HEIGHT])
_ROAMING = np.array([150, 78])  # how far paths stray from the middle: a usual target stays in view


@dataclass(frozen=True)
class Geometry:
    behind: list[Body]
    target: Body
    in_front: list[Body]
    camera: Floats  # (frames, 2): whole pixels by which the picture is shifted


def arrange(scene: Scene) -> Geometry:
    camera = _camera(scene)
    target = _target(scene, camera)
    behind = [_distractor(scene, target, number) for number in range(scene.distractors)]
    in_front: list[Body] = []
    for number in range(scene.crossings):
        random = scene.random(f"twin {number}")
        (in_front if random.random() < 0.5 else behind).append(_twin(scene, target, number, random))
    if scene.occlusion and scene.occlusion_frames:
        in_front.append(_occluder(scene, target))
    return Geometry(behind, target, in_front, camera)


def _camera(scene: Scene) -> Floats:
    random = scene.random("camera")
    phases = 2 * np.pi * np.arange(scene.length)[:, None] / random.uniform(18, 36, 2) + random.uniform(0, 7, 2)
    return np.round(min(scene.camera, MAX_CAMERA_SHIFT) * np.sin(phases))


def _path(random: np.random.Generator, speed: float, length: int) -> Floats:
    """Steady motion along a smooth loop, so that speed changes how far an object gets and not its route."""
    turn = np.linspace(0, 2 * np.pi, 1024) + random.uniform(0, 2 * np.pi)
    loop = np.stack([np.cos(turn), np.sin(turn * random.choice([-2, -1, 1, 2]))], axis=1)
    for order in (2, 3):
        loop += random.uniform(0, 0.24 / order, 2) * np.sin(order * turn[:, None] + random.uniform(0, 7, 2))
    loop *= _ROAMING * random.uniform(0.8, 1, 2) * random.choice([-1, 1], 2) / np.abs(loop).max(axis=0)
    distance = np.concatenate([[0], np.linalg.norm(np.diff(loop, axis=0), axis=1).cumsum()])
    travelled = speed * np.arange(length) % distance[-1]
    return _FRAME / 2 + np.stack([np.interp(travelled, distance, axis) for axis in loop.T], axis=1)


def _rotations(angles: Floats | float) -> Floats:
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([np.stack([cos, -sin], axis=-1), np.stack([sin, cos], axis=-1)], axis=-2)


def _target(scene: Scene, camera: Floats) -> Body:
    random = scene.random("target")
    outline = random_outline(random)
    extent = np.array([np.ptp(outline * np.cos(ANGLES)), np.ptp(outline * np.sin(ANGLES))])
    time = np.linspace(0, 1, scene.length)
    swell = np.sin(np.pi * time)[:, None] ** 2  # 0 at both ends, 1 in the middle
    aspect = np.exp(random.uniform(-0.4, 0.4)) * scene.aspect_change**swell
    half_sides = scene.size * scene.scale_change**swell * aspect ** np.array([0.5, -0.5]) / extent
    axes = _rotations(np.radians(scene.rotation) * time) * half_sides[:, None, :]
    bends = 0.45 * scene.deformation * np.sin(2 * np.pi * np.arange(scene.length)[:, None] / random.uniform(12, 26, 2))
    body = Body("target", outline, _path(scene.random("path"), scene.speed, scene.length) + camera, axes, bends)
    if scene.bends_in_place and scene.deformation:
        sway = np.subtract(body.surface(), replace(body, bends=0 * bends).surface()).mean(axis=-1).T
        body = replace(body, centres=body.centres - sway)
    if scene.bounce is not None:
        return _with_bounce(scene, body, scene.bounce)
    return _with_excursion(scene, body) if scene.out_of_view_frames else body


def _spell(scene: Scene, middle: float, frames: int) -> Floats:
    """For each frame, how long before (negative) or after a spell of `frames` frames it is; 0 within the spell."""
    time = np.arange(scene.length, dtype=float)
    first = min(max(1, round(middle * scene.length - frames / 2)), scene.length - 1)
    return time - np.clip(time, first, first + max(frames, 1) - 1)


def _with_excursion(scene: Scene, body: Body) -> Body:
    """The body drifts out over the nearest edge, stays there, and comes back to its path."""
    spell = _spell(scene, 0.55, scene.out_of_view_frames)
    left, top, right, bottom = body.corners()[spell == 0].T
    exits = np.array([[-right.max(), 0], [WIDTH - left.min(), 0], [0, -bottom.max()], [0, HEIGHT - top.min()]])
    shift = min(exits, key=lambda exit: np.abs(exit).sum())
    ramp = np.clip(np.abs(spell) / min(20, -spell[0]), 0, 1)
    return replace(body, centres=body.centres + np.outer(np.cos(np.pi / 2 * ramp) ** 2, shift + 2 * np.sign(shift)))


def _with_bounce(scene: Scene, body: Body, frames_outside: int) -> Body:
    """Slants towards an edge and away again. Only the V's place depends on `frames_outside`, so no speed does."""
    random = scene.random("bounce")
    axis, (outwards, sideways) = random.integers(2), random.choice([-1, 1], 2)
    slant, time = np.radians(random.uniform(25, 35)), np.arange(scene.length)
    turn = round(0.38 * scene.length) + 0.25  # off the beat, so that no two frames are equally far out
    centres = np.empty_like(body.centres)
    centres[:, axis] = -outwards * scene.speed * np.cos(slant) * np.abs(time - turn)
    centres[:, 1 - axis] = _FRAME[1 - axis] / 2 + sideways * scene.speed * np.sin(slant) * (time - time.mean())
    sides = outwards * replace(body, centres=centres).corners()[:, [axis, axis + 2]]
    furthest = np.sort(sides.min(axis=1))[-frames_outside] - 0.01 if frames_outside else sides.max() + 2
    centres[:, axis] += _FRAME[axis] * (outwards > 0) - outwards * furthest
    return replace(body, centres=centres)


def _distractor(scene: Scene, target: Body, number: int) -> Body:
    """Circles the target, within the area that a tracker searches."""
    look = f"distractor {number}"
    random = scene.random(look)
    time = np.arange(scene.length)
    bearing = 2.4 * number + random.uniform(0, 0.8) + random.uniform(-0.05, 0.05) * time
    reach = scene.size * (random.uniform(1.2, 1.6) + 0.1 * number + 0.4 * np.sin(time / 7 + random.uniform(0, 7)))
    if scene.swinging:
        reach *= np.cos(np.pi * time / random.uniform(10, 24))
    centres = target.centres + reach[:, None] * _rotations(bearing)[..., 0]
    outline = scene.likeness * target.outline + (1 - scene.likeness) * random_outline(random)
    return replace(target, look=look, outline=outline, centres=centres)


def _twin(scene: Scene, target: Body, number: int, random: np.random.Generator) -> Body:
    """Follows a path drawn like the target's, turned and moved so that the two meet once."""
    moment = round((scene.length - 1) * (0.1 + 0.8 * (number + random.uniform(0.35, 0.65)) / scene.crossings))
    for _ in range(100):  # nearly always a few; a scene too slow or short for a clean crossing keeps the last
        path = _path(random, scene.speed * random.uniform(0.85, 1.15), scene.length)
        angle = random.choice([-1, 1]) * np.radians(random.uniform(45, 150))
        turn = _rotations(_heading(target.centres, moment) + angle - _heading(path, moment))
        meeting = target.centres[moment] + scene.size * random.uniform(-0.06, 0.06, 2)
        centres = (path - path[moment]) @ turn.T + meeting
        near = np.linalg.norm(centres - target.centres, axis=1) < 1.3 * scene.size
        if not near[0] and not near[-1] and np.count_nonzero(np.diff(near)) == 2:
            break
    return replace(target, centres=centres)


def _heading(path: Floats, moment: int) -> float:
    x, y = np.gradient(path, axis=0)[moment]
    return float(np.arctan2(y, x))


def _occluder(scene: Scene, target: Body) -> Body:
    """Comes by, keeps pace with the target while it hides the share asked for, and moves on."""
    random = scene.random("occluder")
    end, frames = scene.occlusion_end, scene.occlusion_frames
    spell = _spell(scene, 0.45 if end is None else (end - frames / 2) / scene.length, frames)
    held = slice(*np.flatnonzero(spell == 0)[[0, -1]] + [0, 1])
    corners = target.corners(held)
    radius = 0.95 * (corners[:, 2:] - corners[:, :2]).max()
    along, across = _rotations(random.uniform(0, 2 * np.pi))
    pace = max(scene.occluder_pace * radius, 2 * radius / -spell[0])  # clear of the target in the first frame
    centred = Body(
        "occluder",
        random_outline(random, roughness=0.4),
        target.centres + np.outer(pace * spell, along),
        np.broadcast_to(radius * np.eye(2), target.axes.shape),
        np.zeros_like(target.bends),
    )
    x, y = target.surface(held)
    near, far = 0.0, 2 * radius
    for _ in range(12 if scene.occlusion < 1 else 0):  # bisect for the sideways offset
        offset = (near + far) / 2
        hidden = centred.covers(x - offset * across[0], y - offset * across[1], held).mean()
        near, far = (offset, far) if hidden > scene.occlusion else (near, offset)
    return replace(centred, centres=centred.centres + near * across)
