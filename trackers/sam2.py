"""SAM 2.1 (Ravi et al., 2024), prompted with the first box. Each later box is the one around its mask."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evaltrack.core.boxes import Boxes, Image
from evaltrack.core.errors import InputError
from evaltrack.trackers import pretrained
from evaltrack.trackers.base import Prediction, Tracker
from evaltrack.trackers.devices import autocast, choose_device
from evaltrack.trackers.transt.backbone import DEVIATION, MEAN

CORNER_LABELS = (2, 3)  # of the two points that stand for a box


class Sam2(Tracker):
    """`weights` is a name on the Hugging Face Hub, or a folder that transformers saved."""

    def __init__(
        self, weights: str | Path = "facebook/sam2.1-hiera-tiny", device: str = "auto", precision: str = "fp32"
    ) -> None:
        try:
            from transformers import Sam2VideoInferenceSession, Sam2VideoModel
        except ImportError as error:
            raise InputError("sam2 needs a recent transformers: pip install 'evaltrack[sam2]'") from error
        self.device = choose_device(device)
        self.precision = autocast(self.device, precision)
        self.model = _load(Sam2VideoModel, weights).to(self.device)
        self._new_session = lambda: Sam2VideoInferenceSession(
            inference_device=self.device,
            inference_state_device=self.device,
            video_storage_device=self.device,
            dtype=torch.float32,
        )

    def init(self, frame: Image, box: Boxes) -> None:
        self.session, self.index, self.box = self._new_session(), 0, np.array(box, dtype=np.float64)
        corners = np.array([self.box[:2], self.box[:2] + self.box[2:]]) / frame.shape[1::-1]
        prompt = {
            "point_coords": torch.tensor(corners.clip(0, 1) * self.model.image_size, dtype=torch.float32)[None, None],
            "point_labels": torch.tensor(CORNER_LABELS, dtype=torch.int32)[None, None],
        }
        self.session.add_point_inputs(self.session.obj_id_to_idx(0), 0, prompt)
        self.session.obj_with_new_inputs = [0]
        self._segment(frame)

    def update(self, frame: Image) -> Prediction:
        """Where the mask is empty, the last box stays."""
        self.index += 1
        output = self._segment(frame)
        logits = functional.interpolate(output.pred_masks.float(), frame.shape[:2], mode="bilinear")
        box = cv2.boundingRect((logits[0, 0] > 0).byte().cpu().numpy())
        if box[2] > 0:
            self.box = np.array(box, dtype=np.float64)
        return Prediction(self.box.copy(), output.object_score_logits.float().sigmoid().item())

    def _segment(self, frame: Image) -> Any:
        pixels = self._normalised(frame)
        with self.precision():
            output = self.model(self.session, frame_idx=self.index, frame=pixels)
        self._forget()
        return output

    def _normalised(self, frame: Image) -> Tensor:
        """As the model's own processor does, which would need torchvision."""
        pixels = torch.tensor(np.ascontiguousarray(frame), device=self.device).permute(2, 0, 1)[None] / 255
        pixels = functional.interpolate(pixels, (self.model.image_size,) * 2, mode="bilinear", antialias=True)
        return (pixels - pixels.new_tensor(MEAN)[:, None, None]) / pixels.new_tensor(DEVIATION)[:, None, None]

    def _forget(self) -> None:
        """The session would keep 18 MB a frame. The model reads only the first and the last few."""
        session, config = self.session, self.model.config
        stale = self.index - max(config.num_maskmem, config.max_object_pointers_in_encoder)
        session.processed_frames = None
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(stale, None)
        session.frames_tracked_per_obj[0].pop(stale, None)


def _load(kind: Any, weights: str | Path) -> Any:
    source = pretrained.find(weights)
    wrong = f"The weights {source.info.label} are not a whole SAM 2 video model"  # `info` fetches them from the hub
    try:
        config, _ = kind.config_class.get_config_dict(source.path, local_files_only=True)
        if config.get("model_type") != kind.config_class.model_type:
            raise InputError(f"{wrong}: their config.json describes another kind.")
        model, found = kind.from_pretrained(
            source.path, local_files_only=True, dtype=torch.float32, output_loading_info=True
        )
    except InputError:
        raise
    except Exception as error:  # the errors of transformers and safetensors share no base class
        raise InputError(f"{wrong}: {str(error)[:200]}") from error
    if found["missing_keys"]:  # transformers would fill them in at random
        raise InputError(f"{wrong}: they lack {min(found['missing_keys'])}.")
    return model
