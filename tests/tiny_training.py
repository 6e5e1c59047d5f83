"""A network and data small enough to train in a test."""

import json
from dataclasses import asdict

import cv2
import layouts
import numpy as np
import torch

from evaltrack.trackers.tensors import save_weights
from evaltrack.trackers.transt.architecture import Architecture, Tracking
from evaltrack.trackers.transt.network import Network

ARCHITECTURE = Architecture(
    backbone="resnet18",
    template_size=16,
    search_size=32,
    width=32,
    heads=2,
    fusion_layers=2,
    feed_forward=32,
    relative_boxes=True,
    box_embedding=True,
    tracking=Tracking(exact_origin=True),
)


def weights(path, architecture=ARCHITECTURE):
    torch.manual_seed(0)
    save_weights(
        Network(architecture), path, asdict(architecture), {"preset": "compact", "trained_on": ["got10k-train"]}
    )
    return path


def videos(root, count=4):
    return layouts.folder(root, {f"v{number}": layouts.moving_square(24, shade=10 * number) for number in range(count)})


def coco(root, archive=None):
    """Three dark images, each with one white triangle."""
    corners = np.array([[20, 10], [60, 10], [40, 40]])
    files, images, annotations = {}, [], []
    for number in range(3):
        image = np.full((60, 80, 3), 10 * number, np.uint8)
        files[f"train/{number}.png"] = layouts.encode(cv2.fillPoly(image, [corners], (255, 255, 255)), ".png")
        images.append({"id": number, "file_name": f"{number}.png"})
        annotations.append({"image_id": number, "bbox": [20, 10, 41, 31], "segmentation": [corners.ravel().tolist()]})
    annotations.append({"image_id": 0, "bbox": [0, 0, 9, 9], "iscrowd": 1, "segmentation": {"counts": []}})
    files["annotations/instances_train.json"] = json.dumps({"images": images, "annotations": annotations})
    files["annotations/instances_val.json"] = "{}"
    if archive:
        layouts.write_zip(root / archive, files)
    for name, content in {} if archive else files.items():
        layouts.write(root / name, content)
    return root
