from fake import tensor

import kernpak

ops = kernpak.load("ops.kpk")
narrow_x, narrow_y = tensor("f32", 5, 500), tensor("f32", 5, 500)
# BLOCK
