"""LaSOT's attributes, which label whole sequences. Generated datasets use them too."""

# In the order of the flags in the toolkit's files.
LASOT_ATTRIBUTES = {
    "IV": "illumination variation",
    "POC": "partial occlusion",
    "DEF": "deformation",
    "MB": "motion blur",
    "CM": "camera motion",
    "ROT": "rotation",
    "BC": "background clutter",
    "VC": "viewpoint change",
    "SV": "scale variation",
    "FOC": "full occlusion",
    "FM": "fast motion",
    "OV": "out of view",
    "LR": "low resolution",
    "ARC": "aspect ratio change",
}
