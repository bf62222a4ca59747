from fake import w, x, y
from kernels import layer_norm

layer_norm(x, y, w)
