kernel void group_sum(global uint *out, global const uint *in, local uint *tmp) {
  tmp[get_local_id(0)] = in[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  uint sum = 0;
  for (uint i = 0; i < get_local_size(0); i++) sum += tmp[i];
  if (get_local_id(0) == 0) out[get_group_id(0)] = sum;
}
