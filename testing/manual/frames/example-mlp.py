import numpy as np

import kernpak

x, y = kernpak.Device().array(np.load("examples/mlp/arrays/x.npy")), None
# BLOCK
assert np.allclose(y.numpy(), np.load("examples/mlp/arrays/y.npy"), 1e-4, 1e-4)
