#include <assert.h>
#include <kernpak.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kpk_error *error) {
    if (!error) return;
    fprintf(stderr, "error: %s\n", kpk_error_message(error));
    exit(1);
}

/* What the manual's blocks take for granted. */
#define SET_UP(x_first, x_second)                                                 \
    kpk_package *package;                                                         \
    kpk_device *device;                                                           \
    kpk_stream *stream;                                                           \
    kpk_buffer *x, *y;                                                            \
    float data[] = {x_first, x_second};                                           \
    const size_t length = 2;                                                      \
    check(kpk_package_open("ops.kpk", &package));                                 \
    check(kpk_device_best(&device));                                              \
    check(kpk_stream_new(device, &stream));                                       \
    check(kpk_buffer_upload(device, KPK_F32, &length, 1, data, sizeof data, &x)); \
    check(kpk_buffer_upload(device, KPK_F32, &length, 1, data, sizeof data, &y))

#define SET_UP_SAXPY()                              \
    SET_UP(1, 2);                                   \
    kpk_module *ops;                                \
    kpk_kernel *saxpy;                              \
    check(kpk_device_load(device, package, &ops));  \
    check(kpk_module_kernel(ops, "saxpy", &saxpy)); \
    const kpk_arg args[] = {kpk_arg_float(2.5), kpk_arg_buffer(x), kpk_arg_buffer(y)}
