#include "check.h"

int main(void) {
    SET_UP_SAXPY();
    // BLOCK
    check(kpk_buffer_read(y, data, sizeof data));
    assert(data[0] == 3.5 && data[1] == 7);
    return 0;
}
