#include "check.h"

int main(void) {
    SET_UP_SAXPY();
    // BLOCK
    check(kpk_buffer_read(y, data, sizeof data));
    assert(data[0] == 1 && data[1] == 2);
    return 0;
}
