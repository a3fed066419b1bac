"""Writes denoiser.onnx, for onnx2tf."""

import torch
from torch_model import model, step

torch.onnx.export(
    model,
    kwargs=step,
    f="denoiser.onnx",
    input_names=list(step),
    output_names=["mask", "cache_out", "hidden_out"],
    external_data=False,
)
