"""Writes pytorch.tflite."""

import litert_torch
from torch_model import model, step

litert_torch.convert(model, sample_kwargs=step).export("pytorch.tflite")
