"""TFLite Micro, with its portable kernels and with any vendor's."""

from dataclasses import replace

from qopt.targets.cmsis_nn import CMSIS_NN
from qopt.targets.esp_nn import ESP_NN
from qopt.targets.xtensa import XTENSA

MICRO = replace(
    CMSIS_NN,
    name="micro",
    description="TFLite Micro",
    avoids=CMSIS_NN.avoids | ESP_NN.avoids | XTENSA.avoids,
)
