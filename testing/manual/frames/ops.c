#include "check.h"

int main(void) {
    SET_UP(1, 2);
    kpk_module *ops;
    kpk_kernel *saxpy;
    check(kpk_device_load(device, package, &ops));
    check(kpk_module_kernel(ops, "saxpy", &saxpy));
    const kpk_arg args[] = {kpk_arg_float(2.5), kpk_arg_buffer(x), kpk_arg_buffer(y)};
    // BLOCK
    check(kpk_buffer_read(y, data, sizeof data));
    assert(data[1] == 2 * data[0]);
    return 0;
}
