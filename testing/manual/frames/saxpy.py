import kernpak

device = kernpak.Device()
x, y = device.array([1, 2], "f32"), device.array([10, 20], "f32")
# BLOCK
assert y.numpy().tolist() == [12.5, 25]
