#include "check.h"
#include "ops.h"

int main(void) {
    SET_UP(2, -2);
    // BLOCK
    check(error);
    check(kpk_buffer_read(y, data, sizeof data));
    assert(data[0] > 0.99 && data[0] < 1.01 && data[1] == 0);
    return 0;
}
