// The `gemm` protocol on tensor cores, for f16 operands of any size and alignment.
//
// The work-group copies slices of both operands into `slm`, a few steps ahead of the warps that multiply them.
#include <kernpak/micro.h>

constexpr int STEP = 32, STAGES = 3, AHEAD = (STAGES - 1) * STEP;
constexpr int THREADS = micro_sg_per_wg_m * micro_sg_per_wg_n * micro_subgroup_size;

// ROWS rows of A, or columns of B, over STEP values of the summed index. It lies as its operand does.
template <int ROWS, bool K_MAJOR, bool LOCAL> struct Slice {
  static constexpr int LINES = K_MAJOR ? ROWS : STEP, WIDTH = K_MAJOR ? STEP : ROWS;
  // The padding puts the eight lines of a fragment in different banks.
  static constexpr int PITCH = WIDTH + 8, SIZE = LINES * PITCH;
  // Each thread copies eight values of one line, and then the same of the line this much further on.
  static constexpr int STRIDE = THREADS / (WIDTH / 8);
  static_assert(THREADS % (WIDTH / 8) == 0 && LINES % STRIDE == 0, "each thread copies as many values");

  // What lies past the operand's edges becomes zeros.
  static __device__ __forceinline__ void fetch(__half *slice, const __half *operand, int ld, int row, int rows, int h,
                                               int k) {
    const int line = K_MAJOR ? row : h, lines = K_MAJOR ? rows : k, start = K_MAJOR ? h : row, end = K_MAJOR ? k : rows;
    // That part of each address is the same in every thread, and so takes none of their registers.
    const __half *corner = operand + ((size_t)line * ld + start);
    const bool is_aligned = (((size_t)operand | 2 * (ld | start)) & 15) == 0;
    if (!is_aligned || line + LINES > lines || start + WIDTH > end)
      return fetch_edge(slice, corner, ld, lines - line, end - start, is_aligned);
    const unsigned down = threadIdx.x / (WIDTH / 8), along = threadIdx.x % (WIDTH / 8) * 8;
#pragma unroll
    for (int more = 0; more < LINES; more += STRIDE)
      copy(slice + (down + more) * PITCH + along, corner + more * ld + (down * ld + along));
  }

  static __device__ __forceinline__ void fetch_edge(__half *slice, const __half *corner, int ld, int lines, int width,
                                                    bool is_aligned) {
    // Read this way, it keeps the compiler from holding what follows in registers all through the main loop.
    unsigned thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    const int along = thread % (WIDTH / 8) * 8;
#pragma unroll 1
    for (int down = thread / (WIDTH / 8); down < LINES; down += STRIDE) {
      const int count = down < lines ? width - along : 0;
      const __half *from = corner + (size_t)down * ld + along;
      __half *to = slice + down * PITCH + along;
      if (is_aligned && count >= 8) {
        copy(to, from);
        continue;
      }
#pragma unroll 1
      for (int at = 0; at < 8; at++) to[at] = at < count ? from[at] : __ushort_as_half(0);
    }
  }

  static __device__ __forceinline__ void copy(__half *to, const __half *from) {
    if (__CUDA_ARCH__ >= 800 && !LOCAL) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
                   "l"(__cvta_generic_to_global(from))
                   : "memory");
    } else {
      *(uint4 *)to = *(const uint4 *)from;
    }
  }

  // Sixteen rows over sixteen values, as four fragments: both halves of the rows, then the same for the later values.
  static __device__ __forceinline__ void load(unsigned (&to)[4], const __half *slice, int row, int h) {
    row += micro_lane & 8, h += micro_lane >> 4 << 3;
    const int at = (micro_lane & 7) * PITCH + (K_MAJOR ? row * PITCH + h : h * PITCH + row);
    const unsigned address = __cvta_generic_to_shared(slice + at);
#define LOAD(trans)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory")
    if (K_MAJOR) LOAD(""); else LOAD(".trans");
#undef LOAD
  }
};

static __device__ __forceinline__ void multiply(float *c, const unsigned (&a)[4], unsigned early, unsigned late) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(early), "r"(late));
#else
#pragma unroll
  for (int half = 0; half < 2; half++)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? late : early));
#endif
}

micro_function {
  using A = Slice<micro_wg_tile_m, micro_a_k_major, micro_localA>;
  using B = Slice<micro_wg_tile_n, micro_b_k_major, micro_localB>;
  constexpr int STAGE = A::SIZE + B::SIZE, DOWN = micro_sg_tile_m / 16, ACROSS = micro_sg_tile_n / 8;
  static_assert(STAGES * STAGE * sizeof(__half) <= micro_slm_size, "`slm_size` holds every stage");

#pragma unroll
  for (int index = 0; index < micro_c_values; index++) c.x[index] = micro_addToC ? c.x[index] : 0;
#pragma unroll 1
  for (int h = h0, stage = 0; h - AHEAD < k; h += STEP) {
    if (__CUDA_ARCH__ >= 800) asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
    if (h < k) {
      A::fetch(slm + stage * STAGE, a, lda, i0, m, h, k);
      B::fetch(slm + stage * STAGE + A::SIZE, b, ldb, j0, n, h, k);
    }
    if (__CUDA_ARCH__ >= 800) asm volatile("cp.async.commit_group;" ::: "memory");
    // The next stage to fill is the oldest, and so the one to multiply now.
    stage = stage == STAGES - 1 ? 0 : stage + 1;
    if (h - AHEAD < h0) continue;
    // Unrolled, it would hold the fragments of both parts at once.
#pragma unroll 1
    for (int part = 0; part < STEP; part += 16) {
      unsigned rows[DOWN][4], cols[4];
#pragma unroll
      for (int i = 0; i < DOWN; i++) A::load(rows[i], slm + stage * STAGE, local_id_m * micro_sg_tile_m + 16 * i, part);
#pragma unroll
      for (int j = 0; j < ACROSS; j++) {
        if (j % 2 == 0) B::load(cols, slm + stage * STAGE + A::SIZE, local_id_n * micro_sg_tile_n + 8 * j, part);
#pragma unroll
        for (int i = 0; i < DOWN; i++) multiply(c.x + 4 * (i * ACROSS + j), rows[i], cols[j % 2], cols[2 + j % 2]);
      }
    }
  }
  // The host may now use `slm` again.
  __syncthreads();
}
