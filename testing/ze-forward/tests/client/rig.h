// What the cases share. `main` opens the first device and calls the case that it is given by name.
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EQUAL(found, wanted) equal((long)(found), (long)(wanted), #found, __FILE__, __LINE__)
#define OK(call) EQUAL(call, ZE_RESULT_SUCCESS)
#define FAILS(call, error) EQUAL(call, ZE_RESULT_ERROR_##error)
#define DESC(type, TAG, ...) (&(ze_##type##_t){ZE_STRUCTURE_TYPE_##TAG, NULL, __VA_ARGS__})
#define SET(kernel, index, value) OK(zeKernelSetArgumentValue(kernel, index, sizeof(value), &(value)))
#define GROUPS(x) (&(ze_group_count_t){x, 1, 1})

typedef struct {
    size_t size;
    uint8_t *data;
} bytes;

extern ze_driver_handle_t driver;
extern ze_device_handle_t devices[2];
extern ze_context_handle_t context;

void equal(long found, long wanted, const char *what, const char *file, int line);
bytes file(const char *path);
ze_module_desc_t source(bytes input, const char *flags);
ze_module_handle_t build(ze_module_desc_t desc);
ze_kernel_handle_t kernel_of(ze_module_handle_t module, const char *name);
void *shared(size_t size);
ze_command_list_handle_t immediate(void);
ze_event_handle_t event(void);
// Waits for everything on an immediate list.
void drain(ze_command_list_handle_t list);
// Launches and waits.
void run(ze_kernel_handle_t kernel, uint32_t groups);
