import runpy

import kernpak

softmax = runpy.run_path("examples/tvm/softmax.py")["softmax"]
x = kernpak.Device().zeros((3, 4), "f32")
y = None
# BLOCK
assert y.numpy().tolist() == [[0.25] * 4] * 3
