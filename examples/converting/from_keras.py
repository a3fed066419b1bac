"""Writes keras.tflite: a streaming denoiser with a log-power front end, a causal convolution and a GRU."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

FRAME, BINS, WIDTH, TAPS = 256, 129, 48, 3
keras.utils.set_random_seed(0)
fourier = np.fft.rfft(np.diag(np.hanning(FRAME))).astype(np.complex64)

frame = keras.Input((1, FRAME), batch_size=1, name="frame")
cache = keras.Input((TAPS - 1, BINS), batch_size=1, name="cache_in")
hidden = keras.Input((WIDTH,), batch_size=1, name="hidden_in")

real, imaginary = ops.matmul(frame, fourier.real), ops.matmul(frame, fourier.imag)
features = layers.LayerNormalization()(ops.log(real * real + imaginary * imaginary + 1e-6))
window = layers.Concatenate(axis=1)([cache, features])
x = layers.Conv1D(WIDTH, TAPS, activation="relu")(window)
x, next_hidden = layers.GRU(WIDTH, return_state=True, unroll=True)(x, initial_state=hidden)
mask = layers.Dense(BINS, activation="sigmoid")(x)

model = keras.Model(
    {"frame": frame, "cache_in": cache, "hidden_in": hidden},
    {"mask": mask, "cache_out": window[:, 1:], "hidden_out": next_hidden},
)
model.export("keras_saved_model")
with open("keras.tflite", "wb") as file:
    file.write(tf.lite.TFLiteConverter.from_saved_model("keras_saved_model").convert())
