#include "check.h"

int main(void) {
    void *cuda_stream = NULL, *pointer = NULL;
    const size_t shape[] = {2, 3};
    kpk_stream *stream;
    kpk_buffer *x;
    // BLOCK
    return 0;
}
