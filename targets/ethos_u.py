"""Arm's Ethos-U NPUs. A model goes through Vela, and what that leaves to the CPU runs on CMSIS-NN."""

from dataclasses import replace

from qopt.targets.cmsis_nn import CMSIS_NN
from qopt.targets.processor import measured
from qopt.targets.target import Form
from qopt.targets.vela import Vela

_ACTIVATIONS = {"EXP": (8, 16), "GELU": (8, 16), "LOG": (8,)}

ETHOS_U85 = replace(
    CMSIS_NN,
    name="ethos-u85",
    description="Ethos-U85",
    # TFLite Micro lacks these activations, so until Vela has compiled a model only LiteRT can run it.
    runtimes=("builtin",),
    widths=_ACTIVATIONS,
    avoids=CMSIS_NN.avoids | {Form.INT4_WEIGHTS, Form.LOOPS, Form.FUSED_LSTM, Form.NEEDLESS_INITIALIZER},
    processors=(measured("ethos-u85", "Ethos-U85"),),
    compiler=Vela("Ethos-U85", "ethos-u85-256", "Ethos_U85_SYS_Flash_High"),
)
ETHOS_U55 = replace(
    ETHOS_U85,
    name="ethos-u55",
    description="Ethos-U55",
    # Its int16 LOG and RSQRT are coarse near zero, but a finer table would run on the CPU.
    widths=_ACTIVATIONS | {"BATCH_MATMUL": (8,), "LOG": (8, 16), "RSQRT": (8, 16)},
    processors=(measured("ethos-u55", "Ethos-U55"),),
    compiler=Vela("Ethos-U55", "ethos-u55-128", "Ethos_U55_High_End_Embedded"),
)
