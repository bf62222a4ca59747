#include "check.h"

int main(void) {
    SET_UP_SAXPY();
    // BLOCK
    check(kpk_buffer_read(y, data, sizeof data));
    assert(data[0] == 99 && data[1] == 198);
    return 0;
}
