// A(i, h) and B(j, h) read the operands of the `gemm` protocol, and give zero past their edges.
#if micro_localA
#define READ_A(at) micro_a_memory[a + (at)]
#else
#define READ_A(at) micro_a_pointer(a).x[at]
#endif
#if micro_localB
#define READ_B(at) micro_b_memory[b + (at)]
#else
#define READ_B(at) micro_b_pointer(b).x[at]
#endif
#define A(i, h) ((i) < m && (h) < k ? READ_A(micro_a_k_major == 1 ? (i) * lda + (h) : (h) * lda + (i)) : 0.0hf)
#define B(j, h) ((j) < n && (h) < k ? READ_B(micro_b_k_major == 1 ? (j) * ldb + (h) : (h) * ldb + (j)) : 0.0hf)
