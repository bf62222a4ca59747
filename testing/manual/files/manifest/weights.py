"""Writes the arrays that the manual's constants name."""

import json
from pathlib import Path

import numpy as np

np.save("embedding", np.ones((4, 2), np.float32))
np.save("scale_bits", np.ones(4, np.uint16))
tensors = {
    name: {"dtype": "F32", "shape": [2], "data_offsets": [8 * index, 8 * index + 8]}
    for index, name in enumerate(["layers.0.weight", "layers.0.bias"])
}
header = json.dumps(tensors).encode()
Path("model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(range(16)))
