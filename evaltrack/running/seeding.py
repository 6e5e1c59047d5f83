import random
import sys
import zlib

import numpy as np


def seed_everything(seed: int, purpose: str) -> None:
    """Seeds the global generators. With a sequence's name as `purpose`, its boxes do not depend on what ran before."""
    value = zlib.crc32(f"{seed} {purpose}".encode(errors="replace")) >> 1
    random.seed(value)
    np.random.seed(value)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(value)
    if cv2 := sys.modules.get("cv2"):
        cv2.setRNGSeed(value)
