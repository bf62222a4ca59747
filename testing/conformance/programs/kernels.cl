// The twins of kernels.cu.
#if defined(BASIC)
global int counter = 40;
global int table[4] = {1, 2, 3, 4};

kernel void sizes(global int *out) {
  out[get_global_linear_id()] = get_local_size(0) * 10000 + get_local_size(1) * 100 + get_local_size(2);
}

kernel void bump(global int *out) {
  out[0] = ++counter;
  out[1] = table[3];
}

__attribute__((reqd_work_group_size(64, 1, 1))) kernel void reverse(global int *out) {
  local int tile[64];
  tile[get_local_id(0)] = out[get_local_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  out[get_local_id(0)] = tile[63 - get_local_id(0)];
}
#elif defined(CONSTANTS)
#define CONSTANT(type) type __attribute__((overloadable)) __spirv_SpecConstant(int, type)
CONSTANT(int);
CONSTANT(float);
CONSTANT(long);
CONSTANT(bool);

kernel void constants(global long *out) {
  out[0] = __spirv_SpecConstant(1, 7);
  out[1] = (long)(__spirv_SpecConstant(2, 1.5f) * 10.0f);
  out[2] = __spirv_SpecConstant(3, 9L);
  out[3] = __spirv_SpecConstant(4, (bool)false) ? 1 : 0;
}
#elif defined(IMPORTER)
int triple(int x);

kernel void use_triple(global int *out) { out[get_global_id(0)] = triple(get_global_id(0)) + 1; }
#elif defined(EXPORTER)
int triple(int x) { return 3 * x; }
#endif
