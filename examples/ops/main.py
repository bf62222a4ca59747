"""Runs three kernels of `ops.kpk` on the best device, and checks them against NumPy: `main.py ops.kpk`."""

import sys

import numpy as np

import kernpak


def main(package: str) -> None:
    ops, device = kernpak.load(package), kernpak.Device()
    # Small whole numbers, whose sums are exact in any order.
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 10, shape).astype(np.float32) for shape in [(100, 250), (250, 70)])

    y = device.array(a[1])
    ops.saxpy(2.5, device.array(a[0]), y)
    np.testing.assert_array_equal(y.numpy(), 2.5 * a[0] + a[1])

    # An output that is left out is allocated and returned.
    product = ops.matmul(device.array(a), device.array(b))
    np.testing.assert_array_equal(product.numpy(), a @ b)
    np.testing.assert_array_equal(ops.row_sums(product).numpy(), (a @ b).sum(axis=1))
    print(f"All results are right. They were computed on {device.info.name}.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: main.py ops.kpk")
    main(sys.argv[1])
