"""A SAM 2 video model with random weights, small enough to track in a test."""

from pathlib import Path

import torch

SIDE = 64


def tiny_sam2(folder):
    from transformers import Sam2VideoConfig, Sam2VideoModel

    width, stages = 128, [8, 16, 32, 64]  # the width must exceed that of the memories, which is 64
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": stages[0],
        "image_size": [SIDE, SIDE],
        "blocks_per_stage": [1, 1, 1, 1],
        "embed_dim_per_stage": stages,
        "num_attention_heads_per_stage": [1, 1, 1, 1],
        "window_size_per_stage": [8, 4, 2, 2],
        "global_attention_blocks": [],
    }
    config = Sam2VideoConfig(
        vision_config={
            "model_type": "sam2_vision_model",
            "backbone_config": backbone,
            "backbone_channel_list": stages[::-1],
            "backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)],
            "fpn_hidden_size": width,
        },
        prompt_encoder_config={"hidden_size": width, "image_size": SIDE},
        mask_decoder_config={"hidden_size": width, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 16},
        image_size=SIDE,
        memory_attention_hidden_size=width,
        memory_attention_num_layers=1,
        memory_attention_feed_forward_hidden_size=32,
        memory_attention_rope_feat_sizes=[SIDE // 16] * 2,
        memory_encoder_hidden_size=width,
        mask_downsampler_embed_dim=width,
        memory_fuser_num_layers=1,
        memory_fuser_embed_dim=width,
        memory_fuser_intermediate_dim=32,
    )
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = Sam2VideoModel(config)
        for parameter in model.parameters():
            if parameter.ndim > 1:  # large enough for the frames and the memory to change the masks
                parameter.normal_(0, parameter[0].numel() ** -0.5)
        model.mask_decoder.pred_obj_score_head.proj_out.bias.fill_(10)  # the object is always in view
    model.save_pretrained(folder)
    return Path(folder)
