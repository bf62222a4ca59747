// Specialization constants for CUDA C++, under nvcc or NVRTC.
//
//     KERNPAK_CONSTANT(1, int, TILE, 16);
//     __global__ void kernel(float *x) { for (int i = 0; i < TILE; i++) ... }
//
// kernpak folds each value into the PTX before machine code is made. Any other loader, and a cubin,
// sees a `__constant__` variable that holds the default.
#ifndef KERNPAK_CONSTANT_CUH
#define KERNPAK_CONSTANT_CUH

namespace kernpak_detail {
// PTX does not say whether an integer is signed, unsigned or a bool, so a letter beside it does.
template <class T> struct Kind {
  static_assert(sizeof(T) <= 8, "a constant is a bool, an integer of 8 to 64 bits, a float or a double");
  static constexpr char letter = T(0) < T(-1) ? 'u' : 'i';
};
template <> struct Kind<bool> { static constexpr char letter = 'b'; };
template <> struct Kind<float> { static constexpr char letter = 'f'; };
template <> struct Kind<double> { static constexpr char letter = 'f'; };
}  // namespace kernpak_detail

// Defines NAME for device code, outside any function. `id` is a decimal number, used once in a program.
#define KERNPAK_CONSTANT(id, type, NAME, default_value) KERNPAK_DETAIL_CONSTANT(id, type, NAME, default_value)

#if __cplusplus >= 201703L
#define KERNPAK_DETAIL_MAYBE_UNUSED [[maybe_unused]]
#else
#define KERNPAK_DETAIL_MAYBE_UNUSED
#endif

// The second step lets `id` be a macro.
#define KERNPAK_DETAIL_CONSTANT(id, type, NAME, default_value)                \
  extern "C" {                                                                \
  __constant__ type kernpak_constant_##id##_##NAME = default_value;           \
  __constant__ char kernpak_kind_##id = ::kernpak_detail::Kind<type>::letter; \
  }                                                                           \
  KERNPAK_DETAIL_MAYBE_UNUSED static constexpr __constant__ const type &NAME = kernpak_constant_##id##_##NAME

#endif
