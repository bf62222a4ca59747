import kernpak

x, y = kernpak.Device().array([2, -2], "f32"), None
# BLOCK
assert y.numpy().round(3).tolist() == [1, 0]
