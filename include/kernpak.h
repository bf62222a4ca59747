/* kernpak: loads packaged GPU kernels and launches them, checked, on CUDA, Vulkan and Level Zero.
 *
 * SPDX-License-Identifier: Apache-2.0
 *
 * Errors    A call that can fail returns NULL on success, or else an error for kpk_error_free. It then
 *           sets its handle and description outputs to NULL, and changes no other output.
 * Null      A null pointer is an error, unless it is marked KPK_NULLABLE or its count is 0.
 * Text      Strings are UTF-8 and end with NUL. A path may hold any bytes. Inputs are not kept.
 * Handles   Each handle that a call gives is yours, to release with its own _free, which ignores NULL.
 *           Free them in any order and at any time: each keeps alive what it needs, and memory and
 *           code are released once the work that uses them has finished.
 * Results   A struct that a call gives through `T **` is a description. One kpk_free releases it, with
 *           all that it points to. Where it has a struct_size, later releases may add members.
 * Options   Start a struct that you fill in with KPK_INIT, which gives each member its default.
 * Threads   Any number of threads may use a handle that is passed as const. A call that takes one
 *           without const needs it to itself.
 * Growth    Later releases only add: functions, values in an enum, and members at the end of a struct
 *           that has a struct_size. Other structs never change. Names that start with kpk_ or KPK_ are
 *           reserved, and those with kpk_private_ are not for you to use.
 * Trust     Reading a package runs nothing. Code that you load or build is as trusted as a shared library.
 */
#ifndef KERNPAK_H
#define KERNPAK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KPK_VERSION_MAJOR 0
#define KPK_VERSION_MINOR 1
#define KPK_VERSION_PATCH 0

/* Marks a pointer that may be NULL. */
#define KPK_NULLABLE

#if defined(__GNUC__)
#define KPK_MUST_USE __attribute__((warn_unused_result))
#else
#define KPK_MUST_USE
#endif

/* kpk_open_options options = KPK_INIT(kpk_open_options); */
#ifdef __cplusplus
extern "C++" {
template <class T> inline T kpk_private_init() {
    T value = T();
    value.struct_size = sizeof value;
    return value;
}
}
#define KPK_INIT(type) kpk_private_init<type>()
extern "C" {
#else
#define KPK_INIT(type) {.struct_size = sizeof(type)}
#endif

typedef struct kpk_error kpk_error;
typedef struct kpk_package kpk_package;
typedef struct kpk_device kpk_device;
typedef struct kpk_context kpk_context;
typedef struct kpk_buffer kpk_buffer;
typedef struct kpk_host_buffer kpk_host_buffer;
typedef struct kpk_stream kpk_stream;
typedef struct kpk_event kpk_event;
typedef struct kpk_module kpk_module;
typedef struct kpk_kernel kpk_kernel;
typedef struct kpk_batch kpk_batch;
typedef struct kpk_program kpk_program;
typedef struct kpk_metadata kpk_metadata;
typedef struct kpk_global kpk_global;

/* The library's version, such as "0.1.0". */
const char *kpk_version(void);

/* Releases a description. */
void kpk_free(KPK_NULLABLE void *description);

/* A description: a list of strings. */
typedef struct kpk_names {
    size_t count;
    const char *const *items;
} kpk_names;

/* A description: a run of bytes. */
typedef struct kpk_bytes {
    size_t size;
    const void *data;
} kpk_bytes;

/* ---- Errors ------------------------------------------------------------------------------------------ */

/* Later releases may add codes, as they may add values to any list that the library gives back. */
typedef uint32_t kpk_code;
enum {
    KPK_OK = 0,
    KPK_ERROR_INVALID = 1,       /* The call is wrong on any device: a null, a bad value, a wrong state. */
    KPK_ERROR_IO = 2,            /* A file cannot be read. */
    KPK_ERROR_PACKAGE = 3,       /* It is no package, or is damaged, or needs a later release. */
    KPK_ERROR_NOT_FOUND = 4,     /* The package has no kernel or constant of that name, or several. */
    KPK_ERROR_UNAVAILABLE = 5,   /* There is no such driver or device. */
    KPK_ERROR_ARGUMENT = 6,      /* A launch's arguments do not suit the kernel's contract. */
    KPK_ERROR_NO_VARIANT = 7,    /* No variant suits the device or the call, or one must be named. */
    KPK_ERROR_BUILD = 8,         /* A driver refused a program's code. */
    KPK_ERROR_UNSUPPORTED = 9,   /* This device or driver cannot do that. */
    KPK_ERROR_OUT_OF_MEMORY = 10,
    KPK_ERROR_DRIVER = 11,       /* A driver call failed; see kpk_error_driver_code. */
    KPK_ERROR_INTERNAL = 12      /* A bug in kernpak. */
};

/* KPK_OK for NULL. */
kpk_code kpk_error_code(KPK_NULLABLE const kpk_error *error);
/* The cause, in one or more lines. It lasts as long as the error. Empty for NULL. */
const char *kpk_error_message(KPK_NULLABLE const kpk_error *error);
/* The CUresult, VkResult or ze_result_t behind KPK_ERROR_DRIVER, or else 0. */
int32_t kpk_error_driver_code(KPK_NULLABLE const kpk_error *error);
void kpk_error_free(KPK_NULLABLE kpk_error *error);

/* ---- Types ------------------------------------------------------------------------------------------- */

/* The type of a scalar or of a buffer's elements. */
typedef uint32_t kpk_dtype;
enum {
    KPK_DTYPE_NONE = 0, /* Not known, or not fixed. */
    KPK_BOOL = 1,
    KPK_I8 = 2,
    KPK_I16 = 3,
    KPK_I32 = 4,
    KPK_I64 = 5,
    KPK_U8 = 6,
    KPK_U16 = 7,
    KPK_U32 = 8,
    KPK_U64 = 9,
    KPK_F16 = 10,
    KPK_BF16 = 11,
    KPK_F32 = 12,
    KPK_F64 = 13,
    KPK_F8E4M3 = 14,
    KPK_F8E5M2 = 15
};

/* The size of one value. */
KPK_MUST_USE kpk_error *kpk_dtype_bytes(kpk_dtype dtype, size_t *bytes);

/* ---- Packages ---------------------------------------------------------------------------------------- */

/* Opening reads only the header and the index's root. The rest is read and checked when it is used. */
KPK_MUST_USE kpk_error *kpk_package_open(const char *path, kpk_package **package);
/* From a copy of the bytes. */
KPK_MUST_USE kpk_error *kpk_package_from_bytes(const void *bytes, size_t size, kpk_package **package);
/* With no copy, at any alignment. The bytes must not change while it or anything loaded from it lives. */
KPK_MUST_USE kpk_error *kpk_package_from_static(const void *bytes, size_t size, kpk_package **package);
void kpk_package_free(KPK_NULLABLE kpk_package *package);

typedef struct kpk_package_info {
    size_t struct_size;
    const char *name;    /* NULL if its author gave none, */
    const char *version; /* and likewise. */
    uint64_t stored_bytes;
} kpk_package_info;

KPK_MUST_USE kpk_error *kpk_package_get_info(const kpk_package *package, kpk_package_info **info);
/* The names of its kernels, sorted. */
KPK_MUST_USE kpk_error *kpk_package_kernel_names(const kpk_package *package, kpk_names **names);
/* The labels of a kernel's variants, in the order in which they are tried. */
KPK_MUST_USE kpk_error *kpk_package_variants(const kpk_package *package, const char *name, kpk_names **labels);

typedef uint32_t kpk_param_kind;
enum {
    KPK_PARAM_OTHER = 0,           /* The binary gives only its width. */
    KPK_PARAM_SCALAR = 1,
    KPK_PARAM_BUFFER = 2,
    KPK_PARAM_STRUCT = 3,
    KPK_PARAM_NUMBER_SELECTOR = 4, /* const i32 */
    KPK_PARAM_TEXT_SELECTOR = 5,   /* 'relu' | 'gelu' */
    KPK_PARAM_TYPE_SELECTOR = 6    /* type */
};

typedef uint32_t kpk_access;
enum { KPK_ACCESS_UNKNOWN = 0, KPK_ACCESS_IN = 1, KPK_ACCESS_OUT = 2, KPK_ACCESS_INOUT = 3 };

typedef struct kpk_param {
    size_t struct_size;
    const char *name;
    const char *text;  /* As a manifest writes it: "x: in T[n]". */
    kpk_param_kind kind;
    kpk_dtype dtype;   /* Of a number or of a buffer's elements, where that is fixed. */
    kpk_access access; /* Of a buffer. */
    uint32_t bytes;    /* Of a struct, of a scalar whose type is fixed, or of KPK_PARAM_OTHER. */
    bool optional;     /* Whether a call may leave it out. */
} kpk_param;

typedef struct kpk_signature {
    size_t struct_size;
    const char *name;
    size_t count;
    const kpk_param *const *params;
} kpk_signature;

/* What the kernel with that name or alias takes. */
KPK_MUST_USE kpk_error *kpk_package_signature(const kpk_package *package, const char *name,
                                              kpk_signature **signature);

/* ---- Devices and contexts ---------------------------------------------------------------------------- */

typedef uint32_t kpk_backend;
enum { KPK_CUDA = 1, KPK_VULKAN = 2, KPK_LEVEL_ZERO = 3 };

typedef uint32_t kpk_device_kind;
enum { KPK_DEVICE_OTHER = 0, KPK_DEVICE_DISCRETE = 1, KPK_DEVICE_INTEGRATED = 2, KPK_DEVICE_CPU = 3 };

typedef struct kpk_device_info {
    size_t struct_size;
    const char *name;
    const char *driver; /* Its driver's name and version. */
    const char *target; /* "sm_90", "vulkan1.3", "dg2" */
    kpk_backend backend;
    kpk_device_kind kind;
    size_t index;       /* CUDA's ordinal, or else its position with the best first. */
    uint64_t memory_bytes;
    uint64_t max_shared_bytes; /* For a work-group. */
    uint32_t max_threads;      /* In a work-group. */
    uint32_t multiprocessors;  /* 0 if the driver does not tell, */
    uint32_t subgroup_size;    /* and likewise. */
} kpk_device_info;

typedef struct kpk_device_list {
    size_t count;
    const kpk_device_info *const *items;
} kpk_device_list;

typedef struct kpk_open_options {
    size_t struct_size;
    /* A library to load in place of libcuda or a loader. */
    KPK_NULLABLE const char *library;
    /* Vulkan or Level Zero extensions and features to treat as absent, such as "shaderFloat16". */
    const char *const *without;
    size_t without_count;
} kpk_open_options;

/* The devices of a back end, none of which is opened. If it has none, the error says why. */
KPK_MUST_USE kpk_error *kpk_list_devices(kpk_backend backend, KPK_NULLABLE const kpk_open_options *options,
                                         kpk_device_list **list);
/* The best GPU of CUDA, Level Zero or Vulkan, in that order, or else a CPU device. */
KPK_MUST_USE kpk_error *kpk_device_best(kpk_device **device);
/* The best device that can run the kernel or function `name`. */
KPK_MUST_USE kpk_error *kpk_device_best_for(const kpk_package *package, const char *name, kpk_device **device);
/* A device that is already open with these options is shared. */
KPK_MUST_USE kpk_error *kpk_device_open(kpk_backend backend, size_t index,
                                        KPK_NULLABLE const kpk_open_options *options, kpk_device **device);
void kpk_device_free(KPK_NULLABLE kpk_device *device);

KPK_MUST_USE kpk_error *kpk_device_get_info(const kpk_device *device, kpk_device_info **info);
/* Whether two handles stand for one device. */
KPK_MUST_USE kpk_error *kpk_device_equal(const kpk_device *device, const kpk_device *other, bool *equal);
/* Waits for the work of all its streams. */
KPK_MUST_USE kpk_error *kpk_device_synchronize(const kpk_device *device);

/* A context groups devices of one back end. A kernel loaded in it launches on a stream of any of them. */
KPK_MUST_USE kpk_error *kpk_context_new(kpk_device *const *devices, size_t count, kpk_context **context);
/* Every device of a back end. */
KPK_MUST_USE kpk_error *kpk_context_open(kpk_backend backend, KPK_NULLABLE const kpk_open_options *options,
                                         kpk_context **context);
void kpk_context_free(KPK_NULLABLE kpk_context *context);

/* Where modules and programs that are made from now on keep what drivers compile, in place of the
 * environment's cache. A null folder or a limit of 0 keeps nothing. */
KPK_MUST_USE kpk_error *kpk_context_set_cache(kpk_context *context, KPK_NULLABLE const char *folder,
                                              uint64_t limit_bytes);
KPK_MUST_USE kpk_error *kpk_context_device_count(const kpk_context *context, size_t *count);
KPK_MUST_USE kpk_error *kpk_context_device(const kpk_context *context, size_t index, kpk_device **device);

/* ---- Buffers ----------------------------------------------------------------------------------------- */

/* A buffer has an element type, up to eight dimensions (outermost first), and strides in elements. */

/* Its contents are unspecified. */
KPK_MUST_USE kpk_error *kpk_buffer_empty(const kpk_device *device, kpk_dtype dtype, const size_t *shape,
                                         size_t rank, kpk_buffer **buffer);
KPK_MUST_USE kpk_error *kpk_buffer_zeros(const kpk_device *device, kpk_dtype dtype, const size_t *shape,
                                         size_t rank, kpk_buffer **buffer);
/* With a copy of `size` bytes, which must be just as many as it holds. */
KPK_MUST_USE kpk_error *kpk_buffer_upload(const kpk_device *device, kpk_dtype dtype, const size_t *shape,
                                          size_t rank, const void *data, size_t size, kpk_buffer **buffer);
/* A copy on a device of any back end. It goes through the host. */
KPK_MUST_USE kpk_error *kpk_buffer_copy_to(const kpk_buffer *buffer, const kpk_device *device,
                                           kpk_buffer **copy);
void kpk_buffer_free(KPK_NULLABLE kpk_buffer *buffer);

/* These move all of a dense buffer. They wait for conflicting work on any stream, and for the copy. */
KPK_MUST_USE kpk_error *kpk_buffer_read(const kpk_buffer *buffer, void *data, size_t size);
KPK_MUST_USE kpk_error *kpk_buffer_write(const kpk_buffer *buffer, const void *data, size_t size);

KPK_MUST_USE kpk_error *kpk_buffer_device(const kpk_buffer *buffer, kpk_device **device);
KPK_MUST_USE kpk_error *kpk_buffer_dtype(const kpk_buffer *buffer, kpk_dtype *dtype);
/* The arrays last as long as the handle. */
KPK_MUST_USE kpk_error *kpk_buffer_shape(const kpk_buffer *buffer, const size_t **shape, size_t *rank);
KPK_MUST_USE kpk_error *kpk_buffer_strides(const kpk_buffer *buffer, const size_t **strides, size_t *rank);
/* The bytes from the start of its first element to the end of its last. */
KPK_MUST_USE kpk_error *kpk_buffer_size(const kpk_buffer *buffer, size_t *bytes);
/* Whether its elements are in row-major order with no gaps. */
KPK_MUST_USE kpk_error *kpk_buffer_is_dense(const kpk_buffer *buffer, bool *dense);

/* A view is a buffer that shares another's memory, and keeps it alive. */

/* The positions from `start` up to but not including `end` on one axis. */
KPK_MUST_USE kpk_error *kpk_buffer_narrow(const kpk_buffer *buffer, size_t axis, size_t start, size_t end,
                                          kpk_buffer **view);
KPK_MUST_USE kpk_error *kpk_buffer_transpose(const kpk_buffer *buffer, size_t a, size_t b, kpk_buffer **view);
KPK_MUST_USE kpk_error *kpk_buffer_reshape(const kpk_buffer *buffer, const size_t *shape, size_t rank,
                                           kpk_buffer **view);
/* The same bytes as another type and shape. */
KPK_MUST_USE kpk_error *kpk_buffer_reinterpret(const kpk_buffer *buffer, kpk_dtype dtype, const size_t *shape,
                                               size_t rank, kpk_buffer **view);
/* Any strides that stay within the buffer, one for each axis. A stride of 0 broadcasts. */
KPK_MUST_USE kpk_error *kpk_buffer_with_strides(const kpk_buffer *buffer, const size_t *shape, size_t rank,
                                                const size_t *strides, size_t stride_count, kpk_buffer **view);

/* ---- Streams, transfers and events ------------------------------------------------------------------- */

/* Work on a stream runs in order. Streams run side by side, except where two use one buffer and either
 * writes it: then the later call waits, on the device, for the earlier. */
KPK_MUST_USE kpk_error *kpk_stream_new(const kpk_device *device, kpk_stream **stream);
/* Its work still finishes. */
void kpk_stream_free(KPK_NULLABLE kpk_stream *stream);

KPK_MUST_USE kpk_error *kpk_stream_device(const kpk_stream *stream, kpk_device **device);
/* Enqueues a copy between dense buffers of one type and length that do not overlap. */
KPK_MUST_USE kpk_error *kpk_stream_copy(const kpk_stream *stream, const kpk_buffer *from, const kpk_buffer *to);
/* Enqueues setting every byte of a dense buffer. */
KPK_MUST_USE kpk_error *kpk_stream_fill(const kpk_stream *stream, const kpk_buffer *buffer, uint8_t byte);
/* Hands the enqueued work to the device. A Vulkan stream otherwise gathers some launches first. */
KPK_MUST_USE kpk_error *kpk_stream_flush(const kpk_stream *stream);
/* Waits for the enqueued work, and reports any failure of it. */
KPK_MUST_USE kpk_error *kpk_stream_synchronize(const kpk_stream *stream);

/* Zeroed page-locked memory, which a device copies to and from while the host goes on. */
KPK_MUST_USE kpk_error *kpk_host_buffer_new(const kpk_device *device, size_t size, kpk_host_buffer **host);
/* Its transfers still finish. */
void kpk_host_buffer_free(KPK_NULLABLE kpk_host_buffer *host);
/* The memory lasts as long as the handle. Leave it alone from a transfer until that is known to be done. */
KPK_MUST_USE kpk_error *kpk_host_buffer_data(const kpk_host_buffer *host, void **data, size_t *size);
/* Whether its transfers have finished. */
KPK_MUST_USE kpk_error *kpk_host_buffer_is_done(const kpk_host_buffer *host, bool *done);
/* Waits for its transfers. */
KPK_MUST_USE kpk_error *kpk_host_buffer_wait(const kpk_host_buffer *host);

/* These enqueue a copy of all of `from` into `to`, which has as many bytes. */
KPK_MUST_USE kpk_error *kpk_stream_upload(const kpk_stream *stream, const kpk_host_buffer *from,
                                          const kpk_buffer *to);
KPK_MUST_USE kpk_error *kpk_stream_download(const kpk_stream *stream, const kpk_buffer *from,
                                            const kpk_host_buffer *to);

/* An event after the stream's work so far. A timed one also notes the device's clock. */
KPK_MUST_USE kpk_error *kpk_stream_record(const kpk_stream *stream, kpk_event **event);
KPK_MUST_USE kpk_error *kpk_stream_record_timed(const kpk_stream *stream, kpk_event **event);
void kpk_event_free(KPK_NULLABLE kpk_event *event);
/* Makes the stream's later work wait. The host waits only if the event is of another device. */
KPK_MUST_USE kpk_error *kpk_stream_wait(const kpk_stream *stream, const kpk_event *event);
KPK_MUST_USE kpk_error *kpk_event_is_done(const kpk_event *event, bool *done);
KPK_MUST_USE kpk_error *kpk_event_synchronize(const kpk_event *event);
/* The device time between two timed events, after waiting for both. */
KPK_MUST_USE kpk_error *kpk_event_since(const kpk_event *event, const kpk_event *earlier, uint64_t *nanoseconds);

/* ---- Arguments --------------------------------------------------------------------------------------- */

enum {
    KPK_ARG_DEFAULT = 0,
    KPK_ARG_BUFFER = 1,
    KPK_ARG_INT = 2,
    KPK_ARG_UINT = 3,
    KPK_ARG_FLOAT = 4,
    KPK_ARG_BOOL = 5,
    KPK_ARG_BYTES = 6,
    KPK_ARG_TEXT = 7,
    KPK_ARG_TYPE = 8
};

/* One argument of a launch, or the value of a constant. Its layout never changes. Use the makers below. */
typedef struct kpk_arg {
    uint32_t kind;
    uint32_t detail; /* The size of bytes, or else a kpk_dtype. */
    union {
        int64_t i;
        uint64_t u; /* Also a boolean. */
        double f;
        const kpk_buffer *buffer;
        const void *bytes;
        const char *text;
    } value;
} kpk_arg;

/* Leaves out a parameter that is optional or has a default. At the end of a call, so does a lower count. */
static inline kpk_arg kpk_arg_default(void) {
    kpk_arg arg = {KPK_ARG_DEFAULT, 0, {0}};
    return arg;
}

/* NULL stands for an absent optional buffer. */
static inline kpk_arg kpk_arg_buffer(KPK_NULLABLE const kpk_buffer *buffer) {
    kpk_arg arg = {KPK_ARG_BUFFER, 0, {0}};
    arg.value.buffer = buffer;
    return arg;
}

/* A number, for a scalar or a number selector, is converted to the signature's type: f16 and bf16 too.
 * One that does not fit is an error, and a float never becomes an integer. */
static inline kpk_arg kpk_arg_int(int64_t value) {
    kpk_arg arg = {KPK_ARG_INT, 0, {0}};
    arg.value.i = value;
    return arg;
}

static inline kpk_arg kpk_arg_uint(uint64_t value) {
    kpk_arg arg = {KPK_ARG_UINT, 0, {0}};
    arg.value.u = value;
    return arg;
}

static inline kpk_arg kpk_arg_float(double value) {
    kpk_arg arg = {KPK_ARG_FLOAT, 0, {0}};
    arg.value.f = value;
    return arg;
}

static inline kpk_arg kpk_arg_bool(bool value) {
    kpk_arg arg = {KPK_ARG_BOOL, KPK_BOOL, {0}};
    arg.value.u = value;
    return arg;
}

/* A number with a type of its own, which it needs only where the binary gives nothing but a width. */
static inline kpk_arg kpk_arg_typed(kpk_arg number, kpk_dtype dtype) {
    if (number.kind >= KPK_ARG_INT && number.kind <= KPK_ARG_BOOL) number.detail = dtype;
    return number;
}

/* A struct that is passed by value. The launch copies it. */
static inline kpk_arg kpk_arg_bytes(const void *bytes, size_t size) {
    kpk_arg arg = {KPK_ARG_BYTES, UINT32_MAX, {0}};
    if (size < UINT32_MAX) arg.detail = size & UINT32_MAX;
    arg.value.bytes = bytes;
    return arg;
}

/* For a string selector, one of its strings. For a type selector, a type's name, such as "q4_0". */
static inline kpk_arg kpk_arg_text(const char *text) {
    kpk_arg arg = {KPK_ARG_TEXT, 0, {0}};
    arg.value.text = text;
    return arg;
}

/* For a type selector. */
static inline kpk_arg kpk_arg_type(kpk_dtype dtype) {
    kpk_arg arg = {KPK_ARG_TYPE, dtype, {0}};
    return arg;
}

enum { KPK_GIVEN_GRID = 1, KPK_GIVEN_THREADS = 2, KPK_GIVEN_BLOCK = 4, KPK_GIVEN_SHARED = 8 };

/* Sizes that a caller gives in place of the contract's. Start with KPK_INIT, and use the setters. */
typedef struct kpk_geometry {
    size_t struct_size;
    uint64_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    uint64_t given; /* Which of them are set. */
} kpk_geometry;

/* The grid in work-groups. */
static inline void kpk_geometry_grid(kpk_geometry *geometry, uint64_t x, uint64_t y, uint64_t z) {
    geometry->grid[0] = x;
    geometry->grid[1] = y;
    geometry->grid[2] = z;
    geometry->given = ((geometry->given | KPK_GIVEN_THREADS) ^ KPK_GIVEN_THREADS) | KPK_GIVEN_GRID;
}

/* The grid in threads, rounded up to whole work-groups. If nothing gives their size, one is chosen. */
static inline void kpk_geometry_threads(kpk_geometry *geometry, uint64_t x, uint64_t y, uint64_t z) {
    kpk_geometry_grid(geometry, x, y, z);
    geometry->given ^= KPK_GIVEN_GRID | KPK_GIVEN_THREADS;
}

/* The threads in a work-group. */
static inline void kpk_geometry_block(kpk_geometry *geometry, uint32_t x, uint32_t y, uint32_t z) {
    geometry->block[0] = x;
    geometry->block[1] = y;
    geometry->block[2] = z;
    geometry->given |= KPK_GIVEN_BLOCK;
}

/* The bytes of dynamic shared memory. */
static inline void kpk_geometry_shared(kpk_geometry *geometry, uint32_t bytes) {
    geometry->shared_bytes = bytes;
    geometry->given |= KPK_GIVEN_SHARED;
}

/* ---- Modules, kernels and launches ------------------------------------------------------------------- */

/* A module is a package that is loaded on some devices. Nothing is read or built until it is used. */
KPK_MUST_USE kpk_error *kpk_device_load(const kpk_device *device, const kpk_package *package,
                                        kpk_module **loaded);
KPK_MUST_USE kpk_error *kpk_context_load(const kpk_context *context, const kpk_package *package,
                                         kpk_module **loaded);
void kpk_module_free(KPK_NULLABLE kpk_module *loaded);
/* Builds, now and in parallel, every variant that could run, so that no launch has to. */
KPK_MUST_USE kpk_error *kpk_module_preload(const kpk_module *loaded);
/* One of the package's constants, which goes to the device once. Its memory is shared, and only to be read. */
KPK_MUST_USE kpk_error *kpk_module_constant(const kpk_module *loaded, const kpk_device *device, const char *name,
                                            kpk_buffer **buffer);

/* The kernel with that name or alias. It fails if no variant suits any of the devices. A package's
 * function is got and launched in the same way, and a step of it that fails gives its own code. */
KPK_MUST_USE kpk_error *kpk_module_kernel(const kpk_module *loaded, const char *name, kpk_kernel **kernel);

/* A specialization constant, by its name or its id in decimal. */
typedef struct kpk_constant {
    const char *name;
    kpk_arg value;
} kpk_constant;

typedef struct kpk_kernel_options {
    size_t struct_size;
    KPK_NULLABLE const char *variant; /* Keeps only the variant with this label. Its guards still apply. */
    uint32_t block[3];                /* The work-group size, unless all are 0. */
    const kpk_constant *constants;
    size_t constant_count;
} kpk_kernel_options;

/* A kernel with parts of its contract replaced. You vouch that the code keeps the rest with these values. */
KPK_MUST_USE kpk_error *kpk_module_kernel_with(const kpk_module *loaded, const char *name,
                                               const kpk_kernel_options *options, kpk_kernel **kernel);
/* A kernel of TVM's in TVM's own form: the arguments, and then an integer for each launch tag that takes one. */
KPK_MUST_USE kpk_error *kpk_kernel_with_launch_values(const kpk_kernel *kernel, kpk_kernel **tagged);
void kpk_kernel_free(KPK_NULLABLE kpk_kernel *kernel);

/* Checks the arguments against the signature, takes the first variant whose guards they meet, and
 * enqueues it. If a check fails or the grid is empty, nothing is enqueued. A variant's code is built at its
 * first launch. After that, a launch with up to 96 arguments allocates nothing. */
KPK_MUST_USE kpk_error *kpk_launch(const kpk_kernel *kernel, const kpk_stream *stream, const kpk_arg *args,
                                   size_t count);
/* For a kernel whose contract lacks the grid or a buffer's shape. What the contract does say is still
 * checked, and what `geometry` sets wins over it. You vouch that the code stays within its memory. */
KPK_MUST_USE kpk_error *kpk_launch_unchecked(const kpk_kernel *kernel, const kpk_stream *stream,
                                             KPK_NULLABLE const kpk_geometry *geometry, const kpk_arg *args,
                                             size_t count);

typedef struct kpk_explanation {
    size_t struct_size;
    const char *variant; /* The label of the variant that takes the call, or NULL if none does. */
    const char *report;  /* What became of each variant up to that one. */
} kpk_explanation;

/* Why these arguments would get their variant, or none. Nothing is launched. */
KPK_MUST_USE kpk_error *kpk_kernel_explain(const kpk_kernel *kernel, const kpk_stream *stream,
                                           KPK_NULLABLE const kpk_geometry *geometry, const kpk_arg *args,
                                           size_t count, kpk_explanation **explanation);

typedef struct kpk_output {
    size_t struct_size;
    size_t param;    /* Its position among the parameters. */
    kpk_dtype dtype; /* Opaque blocks are KPK_U8, end to end on the last axis. */
    const size_t *shape;
    size_t rank;
} kpk_output;

typedef struct kpk_output_list {
    size_t count;
    const kpk_output *const *items;
} kpk_output_list;

/* The buffers to make for the outputs that these arguments leave out, as the other arguments give them. */
KPK_MUST_USE kpk_error *kpk_kernel_missing_outputs(const kpk_kernel *kernel, const kpk_stream *stream,
                                                   const kpk_arg *args, size_t count, kpk_output_list **list);
KPK_MUST_USE kpk_error *kpk_kernel_signature(const kpk_kernel *kernel, kpk_signature **signature);
/* Builds every variant of it that could run. */
KPK_MUST_USE kpk_error *kpk_kernel_preload(const kpk_kernel *kernel);

/* What the driver does not tell is -1. */
typedef struct kpk_kernel_info {
    size_t struct_size;
    const char *variant;
    const char *symbol;
    int64_t registers;          /* For each thread. */
    int64_t shared_bytes;       /* Static, for each work-group. */
    int64_t local_bytes;        /* Private to each thread, and not in registers. */
    int64_t spill_bytes;
    int64_t subgroup_size;
    uint32_t required_block[3]; /* The only work-group size that it runs with, or zeros. */
    uint32_t max_block[3];
    uint32_t max_threads;
} kpk_kernel_info;

/* These four build the first variant that suits the device, and speak of that. */
KPK_MUST_USE kpk_error *kpk_kernel_get_info(const kpk_kernel *kernel, const kpk_device *device,
                                            kpk_kernel_info **info);
/* How many such work-groups the device holds at once, or -1 if its driver does not tell. */
KPK_MUST_USE kpk_error *kpk_kernel_resident_groups(const kpk_kernel *kernel, const kpk_device *device,
                                                   const uint32_t block[3], uint32_t shared_bytes,
                                                   int64_t *groups);
/* The work-group size that a launch of that many threads gets if it gives none. */
KPK_MUST_USE kpk_error *kpk_kernel_suggest_block(const kpk_kernel *kernel, const kpk_device *device,
                                                 const uint64_t threads[3], uint32_t block[3]);
/* A device global of its code, by public name or symbol. */
KPK_MUST_USE kpk_error *kpk_kernel_global(const kpk_kernel *kernel, const kpk_device *device, const char *name,
                                          kpk_global **global);

/* ---- Device globals ---------------------------------------------------------------------------------- */

void kpk_global_free(KPK_NULLABLE kpk_global *global);
/* What a kernel's pointer to it holds. */
KPK_MUST_USE kpk_error *kpk_global_address(const kpk_global *global, uint64_t *address);
KPK_MUST_USE kpk_error *kpk_global_size(const kpk_global *global, size_t *bytes);
/* A launch does not say which globals it uses, so these first wait for all the device's work. */
KPK_MUST_USE kpk_error *kpk_global_read(const kpk_global *global, size_t offset, void *data, size_t size);
KPK_MUST_USE kpk_error *kpk_global_write(const kpk_global *global, size_t offset, const void *data, size_t size);

/* ---- Batches ----------------------------------------------------------------------------------------- */

/* A batch keeps launches, copies and fills, with their buffers and code, to be submitted any number of
 * times. The results are those of running its steps in order, but steps that use different bytes run side
 * by side. It can be changed or freed while it runs. */
KPK_MUST_USE kpk_error *kpk_batch_new(const kpk_device *device, kpk_batch **batch);
void kpk_batch_free(KPK_NULLABLE kpk_batch *batch);

KPK_MUST_USE kpk_error *kpk_batch_device(const kpk_batch *batch, kpk_device **device);
/* How many steps it has. A call of a function is one. */
KPK_MUST_USE kpk_error *kpk_batch_length(const kpk_batch *batch, size_t *length);

/* These add a step, which is checked as on a stream, and give its position from 0. A failure adds nothing. */
KPK_MUST_USE kpk_error *kpk_batch_launch(kpk_batch *batch, const kpk_kernel *kernel, const kpk_arg *args,
                                         size_t count, KPK_NULLABLE size_t *step);
/* You vouch as for kpk_launch_unchecked, at every submission. */
KPK_MUST_USE kpk_error *kpk_batch_launch_unchecked(kpk_batch *batch, const kpk_kernel *kernel,
                                                   KPK_NULLABLE const kpk_geometry *geometry,
                                                   const kpk_arg *args, size_t count, KPK_NULLABLE size_t *step);
KPK_MUST_USE kpk_error *kpk_batch_copy(kpk_batch *batch, const kpk_buffer *from, const kpk_buffer *to,
                                       KPK_NULLABLE size_t *step);
KPK_MUST_USE kpk_error *kpk_batch_fill(kpk_batch *batch, const kpk_buffer *buffer, uint8_t byte,
                                       KPK_NULLABLE size_t *step);

/* These change a step from the next submission on, and a failure changes nothing. A launch may get other
 * shapes and another variant. New scalars and buffers for the same variant allocate nothing. */
KPK_MUST_USE kpk_error *kpk_batch_update(kpk_batch *batch, size_t step, const kpk_arg *args, size_t count);
KPK_MUST_USE kpk_error *kpk_batch_update_unchecked(kpk_batch *batch, size_t step,
                                                   KPK_NULLABLE const kpk_geometry *geometry,
                                                   const kpk_arg *args, size_t count);
/* A copy or a fill can become either. */
KPK_MUST_USE kpk_error *kpk_batch_update_copy(kpk_batch *batch, size_t step, const kpk_buffer *from,
                                              const kpk_buffer *to);
KPK_MUST_USE kpk_error *kpk_batch_update_fill(kpk_batch *batch, size_t step, const kpk_buffer *buffer,
                                              uint8_t byte);

/* Enqueues all its steps on a stream of its device. If that is being captured, they go into the graph. */
KPK_MUST_USE kpk_error *kpk_batch_submit(kpk_batch *batch, const kpk_stream *stream);

/* ---- Programs ---------------------------------------------------------------------------------------- */

/* A program is device code that has no package, with a state, options, a log and a binary for each of its
 * devices. Where a call takes a list of devices, NULL with a count of 0 stands for all of them. */

/* From PTX, a fatbin with LTO-IR, or the back end's dialect of SPIR-V. */
KPK_MUST_USE kpk_error *kpk_program_from_il(const kpk_context *context, const void *il, size_t size,
                                            kpk_program **program);
/* From one binary for each device, in order: what a program gave, a cubin, a zebin, or a fatbin. */
KPK_MUST_USE kpk_error *kpk_program_from_binaries(const kpk_context *context, const kpk_bytes *binaries,
                                                  size_t count, kpk_program **program);
/* An object that holds all the inputs, ready to be linked. They stay as they are. */
KPK_MUST_USE kpk_error *kpk_program_from_objects(kpk_program *const *inputs, size_t count,
                                                 kpk_program **program);
/* Its kernels and globals outlive it. */
void kpk_program_free(KPK_NULLABLE kpk_program *program);

/* Makes IL or a native binary executable. A failure on one device does not stop the others. */
KPK_MUST_USE kpk_error *kpk_program_build(kpk_program *program, KPK_NULLABLE kpk_device *const *devices,
                                          size_t count);
/* Makes IL an object, with the options and constants that it has now. */
KPK_MUST_USE kpk_error *kpk_program_compile(kpk_program *program, KPK_NULLABLE kpk_device *const *devices,
                                            size_t count);
/* Makes an object executable. */
KPK_MUST_USE kpk_error *kpk_program_link(kpk_program *program, KPK_NULLABLE kpk_device *const *devices,
                                         size_t count);
/* Builds each as a module of its own, and resolves their imports against each other (Level Zero). */
KPK_MUST_USE kpk_error *kpk_program_link_dynamically(kpk_program *const *programs, size_t count);

typedef uint32_t kpk_optimization;
enum { KPK_OPTIMIZE_DEFAULT = 0, KPK_OPTIMIZE_0 = 1, KPK_OPTIMIZE_1 = 2, KPK_OPTIMIZE_2 = 3, KPK_OPTIMIZE_3 = 4 };

/* A back end refuses a setting that it has no way to honour. */
typedef struct kpk_build_options {
    size_t struct_size;
    uint32_t max_registers; /* For each thread, unless it is 0. */
    kpk_optimization optimization;
    uint32_t debug_info;    /* Nonzero keeps line and debug information. */
    KPK_NULLABLE const char *raw; /* Flags in the back end's own words, separated by spaces. */
} kpk_build_options;

/* Replaces the options on devices where it is not yet executable. */
KPK_MUST_USE kpk_error *kpk_program_set_options(kpk_program *program, KPK_NULLABLE kpk_device *const *devices,
                                                size_t count, const kpk_build_options *options);
/* Adds to them: settings replace those before, and flags follow them. */
KPK_MUST_USE kpk_error *kpk_program_append_options(kpk_program *program,
                                                   KPK_NULLABLE kpk_device *const *devices, size_t count,
                                                   const kpk_build_options *options);

typedef struct kpk_constant_info {
    size_t struct_size;
    const char *name; /* Its id in decimal, if the code kept no name. */
    uint32_t id;
    kpk_dtype dtype;
} kpk_constant_info;

typedef struct kpk_constant_list {
    size_t count;
    const kpk_constant_info *const *items;
} kpk_constant_list;

/* The specialization constants that its IL declares. */
KPK_MUST_USE kpk_error *kpk_program_constants(const kpk_program *program, kpk_constant_list **list);
/* Sets one, by its name or its id in decimal, to a number that fits its type or to that type's bytes. */
KPK_MUST_USE kpk_error *kpk_program_set_constant(kpk_program *program, const char *name, kpk_arg value);

typedef uint32_t kpk_state;
enum {
    KPK_STATE_IL = 1,
    KPK_STATE_NATIVE = 2,
    KPK_STATE_OBJECT = 3,
    KPK_STATE_EXECUTABLE = 4,
    KPK_STATE_INVALID = 5 /* Its last step failed. It can take any step that it could before. */
};

typedef uint32_t kpk_build_status;
enum { KPK_BUILD_NOT_STARTED = 0, KPK_BUILD_SUCCEEDED = 1, KPK_BUILD_FAILED = 2 };

typedef struct kpk_build_info {
    size_t struct_size;
    kpk_state state;
    kpk_build_status status;          /* Of its last step, */
    const char *errors;               /* with why that failed, */
    const char *log;                  /* and the driver's statistics and warnings. */
    const kpk_build_options *options; /* For its next step, or those that made it executable. */
} kpk_build_info;

KPK_MUST_USE kpk_error *kpk_program_get_info(const kpk_program *program, const kpk_device *device,
                                             kpk_build_info **info);
/* Its devices, in the order of its binaries. */
KPK_MUST_USE kpk_error *kpk_program_context(const kpk_program *program, kpk_context **context);
/* The IL that it was made from, or no bytes. */
KPK_MUST_USE kpk_error *kpk_program_il(const kpk_program *program, kpk_bytes **il);
/* The code as the driver has it, such as a cubin. It must be native or executable. */
KPK_MUST_USE kpk_error *kpk_program_native_binary(const kpk_program *program, const kpk_device *device,
                                                  kpk_bytes **binary);

/* A description. An item has no bytes where the program is neither native nor executable. */
typedef struct kpk_binaries {
    size_t count;
    const kpk_bytes *items;
} kpk_binaries;

/* For each device, its native binary with signatures and metadata, for kpk_program_from_binaries. */
KPK_MUST_USE kpk_error *kpk_program_binaries(const kpk_program *program, kpk_binaries **binaries);
/* Reads its kernels' signatures from the IL or binary that its code was built from. */
KPK_MUST_USE kpk_error *kpk_program_describe(kpk_program *program, const void *image, size_t size);

KPK_MUST_USE kpk_error *kpk_program_kernel_names(const kpk_program *program, kpk_names **names);
/* By symbol or demangled name. It takes the binary's slots and has no grid: use kpk_launch_unchecked. */
KPK_MUST_USE kpk_error *kpk_program_kernel(const kpk_program *program, const char *name, kpk_kernel **kernel);
KPK_MUST_USE kpk_error *kpk_program_global(const kpk_program *program, const kpk_device *device,
                                           const char *name, kpk_global **global);
/* What a kernel's pointer to a device function holds (Level Zero). */
KPK_MUST_USE kpk_error *kpk_program_function_address(const kpk_program *program, const kpk_device *device,
                                                     const char *symbol, uint64_t *address);

/* Metadata holds limits on kernels, by symbol, and public names for globals. A later value wins. */
KPK_MUST_USE kpk_error *kpk_metadata_new(kpk_metadata **metadata);
void kpk_metadata_free(KPK_NULLABLE kpk_metadata *metadata);
KPK_MUST_USE kpk_error *kpk_metadata_required_block(kpk_metadata *metadata, const char *symbol,
                                                    const uint32_t block[3]);
KPK_MUST_USE kpk_error *kpk_metadata_max_block(kpk_metadata *metadata, const char *symbol,
                                               const uint32_t block[3]);
KPK_MUST_USE kpk_error *kpk_metadata_max_threads(kpk_metadata *metadata, const char *symbol, uint32_t threads);
KPK_MUST_USE kpk_error *kpk_metadata_subgroup_size(kpk_metadata *metadata, const char *symbol, uint32_t size);
KPK_MUST_USE kpk_error *kpk_metadata_global(kpk_metadata *metadata, const char *name, const char *symbol);
/* An entry in Unified Runtime's subject@tag form, whose value is an integer or bytes. */
KPK_MUST_USE kpk_error *kpk_metadata_tagged(kpk_metadata *metadata, const char *name, kpk_arg value);
/* It applies to the kernels and globals that are got from now on. */
KPK_MUST_USE kpk_error *kpk_program_add_metadata(kpk_program *program, const kpk_metadata *metadata);

/* ---- Raw handles ------------------------------------------------------------------------------------- */

/* A raw handle that you pass must be live, and of the device that you pass with it. One that you get lasts
 * as long as the kernpak handle that it came from. kernpak orders its own work on a buffer; work that you
 * enqueue is yours to order. */

typedef uint32_t kpk_ownership;
enum {
    KPK_BORROWED = 0, /* You keep it alive for all that is made from it, and for the work that uses it. */
    KPK_OWNED = 1     /* kernpak destroys it. If the call fails, it is still yours. */
};

/* CUDA. The void pointers are a CUcontext, CUstream, CUevent, CUmodule and CUfunction. A thread's current
 * context is left as it was found. A launch on a stream that is being captured goes into the graph. */

/* A primary context gives the same device as kpk_device_open. */
KPK_MUST_USE kpk_error *kpk_cuda_device_from_raw(void *context, kpk_ownership ownership,
                                                 KPK_NULLABLE const kpk_open_options *options,
                                                 kpk_device **device);
/* NULL is the legacy default stream. */
KPK_MUST_USE kpk_error *kpk_cuda_stream_from_raw(const kpk_device *device, KPK_NULLABLE void *raw,
                                                 kpk_ownership ownership, kpk_stream **stream);
/* A dense buffer at a CUdeviceptr. One on the host, on another device or too near its allocation's end
 * is an error. If owned, it came from cuMemAlloc. */
KPK_MUST_USE kpk_error *kpk_cuda_buffer_from_raw(const kpk_device *device, uint64_t address, kpk_dtype dtype,
                                                 const size_t *shape, size_t rank, kpk_ownership ownership,
                                                 kpk_buffer **buffer);
KPK_MUST_USE kpk_error *kpk_cuda_program_from_raw(const kpk_device *device, void *raw, kpk_ownership ownership,
                                                  kpk_program **program);
/* The function is borrowed. `slots` has each parameter's type, as in "f32" or "in f32*". Without it the
 * driver is asked for their sizes, which it tells from CUDA 12.4 on. */
KPK_MUST_USE kpk_error *kpk_cuda_kernel_from_raw(const kpk_device *device, void *raw,
                                                 KPK_NULLABLE const char *const *slots, size_t count,
                                                 kpk_kernel **kernel);
KPK_MUST_USE kpk_error *kpk_cuda_raw_context(const kpk_device *device, void **raw);
KPK_MUST_USE kpk_error *kpk_cuda_raw_stream(const kpk_stream *stream, void **raw);
KPK_MUST_USE kpk_error *kpk_cuda_raw_pointer(const kpk_buffer *buffer, uint64_t *address);
KPK_MUST_USE kpk_error *kpk_cuda_raw_event(const kpk_event *event, void **raw);
KPK_MUST_USE kpk_error *kpk_cuda_raw_module(const kpk_program *program, const kpk_device *device, void **raw);
/* Of the first variant that suits the device. */
KPK_MUST_USE kpk_error *kpk_cuda_raw_function(const kpk_kernel *kernel, const kpk_device *device, void **raw);

/* Vulkan. Handles are 64-bit numbers, as in VK_EXT_debug_utils. */

typedef struct kpk_vulkan_device {
    size_t struct_size;
    uint64_t instance;
    uint64_t physical_device;
    uint64_t device;
    uint64_t queue;         /* The VkQueue that kernpak submits to, which can compute. */
    uint32_t queue_family;
    uint32_t minor_version; /* That both the instance and the device have: 2 or more. */
    /* The enabled extensions and features, as Vulkan spells them. kernpak needs "timelineSemaphore". */
    const char *const *enabled;
    size_t enabled_count;
} kpk_vulkan_device;

typedef void (*kpk_vulkan_function)(void);
/* Cast vkGetInstanceProcAddr to this. */
typedef kpk_vulkan_function (*kpk_vulkan_loader)(void *instance, const char *name);
typedef void (*kpk_vulkan_work)(uint64_t queue, void *user);

/* If owned, the device is destroyed with its instance. During a call into kernpak nothing else may use
 * the queue, except within kpk_vulkan_with_queue. */
KPK_MUST_USE kpk_error *kpk_vulkan_device_from_raw(kpk_vulkan_loader loader, const kpk_vulkan_device *raw,
                                                   kpk_ownership ownership, kpk_device **device);
/* A dense buffer in a VkBuffer that has the storage and both transfer usages. `addressable` says whether
 * it also has the device-address usage. Its memory stays yours, even if it is owned. */
KPK_MUST_USE kpk_error *kpk_vulkan_buffer_from_raw(const kpk_device *device, uint64_t raw, uint64_t offset,
                                                   bool addressable, kpk_dtype dtype, const size_t *shape,
                                                   size_t rank, kpk_ownership ownership, kpk_buffer **buffer);
/* An executable program around the VkShaderModule that was made from `spirv`. */
KPK_MUST_USE kpk_error *kpk_vulkan_program_from_raw(const kpk_device *device, uint64_t raw, const void *spirv,
                                                    size_t size, kpk_ownership ownership, kpk_program **program);
/* It gives a description. */
KPK_MUST_USE kpk_error *kpk_vulkan_raw_device(const kpk_device *device, kpk_vulkan_device **raw);
/* Calls `work` while kernpak submits nothing to the queue. It must not call kernpak, throw or jump out. */
KPK_MUST_USE kpk_error *kpk_vulkan_with_queue(const kpk_device *device, kpk_vulkan_work work,
                                              KPK_NULLABLE void *user);
KPK_MUST_USE kpk_error *kpk_vulkan_raw_buffer(const kpk_buffer *buffer, uint64_t *raw, uint64_t *offset,
                                              bool *addressable);
/* The timeline VkSemaphore, and the value that the event stands for. */
KPK_MUST_USE kpk_error *kpk_vulkan_raw_event(const kpk_event *event, uint64_t *semaphore, uint64_t *value);
KPK_MUST_USE kpk_error *kpk_vulkan_raw_module(const kpk_program *program, const kpk_device *device,
                                              uint64_t *raw);
/* Of the first variant that suits the device. */
KPK_MUST_USE kpk_error *kpk_vulkan_raw_pipeline(const kpk_kernel *kernel, const kpk_device *device,
                                                uint64_t *pipeline, uint64_t *layout);

/* Level Zero. The void pointers are ze_..._handle_t values, and unified memory. */

/* For a device or sub-device in a context. `ownership` is of the context. */
KPK_MUST_USE kpk_error *kpk_level_zero_device_from_raw(void *context, void *raw, kpk_ownership ownership,
                                                       KPK_NULLABLE const kpk_open_options *options,
                                                       kpk_device **device);
/* For an immediate command list that runs kernels, and that no other stream has. */
KPK_MUST_USE kpk_error *kpk_level_zero_stream_from_raw(const kpk_device *device, void *raw,
                                                       kpk_ownership ownership, kpk_stream **stream);
/* A dense buffer in device, shared or host memory of the device's context. */
KPK_MUST_USE kpk_error *kpk_level_zero_buffer_from_raw(const kpk_device *device, void *pointer, kpk_dtype dtype,
                                                       const size_t *shape, size_t rank,
                                                       kpk_ownership ownership, kpk_buffer **buffer);
/* For an event in a host-visible pool, which is not reset until each wait for it is over. If owned, it
 * has been or will be signalled, and its pool outlives the device's streams. */
KPK_MUST_USE kpk_error *kpk_level_zero_event_from_raw(const kpk_device *device, void *raw,
                                                      kpk_ownership ownership, kpk_event **event);
/* The driver does not tell its kernels' arguments, so call kpk_program_describe next. */
KPK_MUST_USE kpk_error *kpk_level_zero_program_from_raw(const kpk_device *device, void *raw,
                                                        kpk_ownership ownership, kpk_program **program);
/* For a kernel of the program's module. */
KPK_MUST_USE kpk_error *kpk_level_zero_kernel_from_raw(const kpk_program *program, const kpk_device *device,
                                                       void *raw, kpk_ownership ownership, kpk_kernel **kernel);
/* `queue_group` is the ordinal of the group that its streams use. */
KPK_MUST_USE kpk_error *kpk_level_zero_raw_device(const kpk_device *device, void **driver, void **context,
                                                  void **raw, uint32_t *queue_group);
/* Its immediate list, which is not in order: put barriers around what you append. */
KPK_MUST_USE kpk_error *kpk_level_zero_raw_stream(const kpk_stream *stream, void **raw);
KPK_MUST_USE kpk_error *kpk_level_zero_raw_pointer(const kpk_buffer *buffer, void **pointer);
/* It is reset for reuse when the event is freed, so keep that until your waits are over. */
KPK_MUST_USE kpk_error *kpk_level_zero_raw_event(const kpk_event *event, void **raw);
KPK_MUST_USE kpk_error *kpk_level_zero_raw_module(const kpk_program *program, const kpk_device *device,
                                                  void **raw);
/* Of the first variant that suits the device. */
KPK_MUST_USE kpk_error *kpk_level_zero_raw_kernel(const kpk_kernel *kernel, const kpk_device *device,
                                                  void **raw);

#ifdef __cplusplus
}
#endif

#endif
