"""TransT (Chen et al., CVPR 2021) and InT+TransT (Linsley et al., NeurIPS 2021)."""
