// It is apart from the others since not every device has doubles.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// OpenCL has no bfloat16, and no kernel takes a bool.
kernel void scalars(global ulong* bits, char tiny, double wide, half narrow, ulong large, ushort small,
                    float single, float brain, int medium, uchar flag) {
    bits[0] = tiny;
    bits[1] = as_ulong(wide);
    bits[2] = as_ushort(narrow);
    bits[3] = large;
    bits[4] = small;
    bits[5] = as_uint(single);
    bits[6] = as_uint(brain) >> 16;
    bits[7] = medium;
    bits[8] = flag;
}
