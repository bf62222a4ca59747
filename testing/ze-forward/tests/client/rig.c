#include "rig.h"
#include <dlfcn.h>

ze_driver_handle_t driver;
ze_device_handle_t devices[2];
ze_context_handle_t context;

void equal(long found, long wanted, const char *what, const char *file, int line) {
    if (found == wanted) return;
    fprintf(stderr, "%s:%d: %s is %#lx, not %#lx\n", file, line, what, found, wanted);
    _Exit(1);
}

bytes file(const char *path) {
    FILE *stream = fopen(path, "rb");
    EQUAL(stream != NULL, 1);
    uint8_t *data = malloc(1 << 16);
    bytes all = {fread(data, 1, 1 << 16, stream), data};
    fclose(stream);
    return all;
}

ze_module_desc_t source(bytes input, const char *flags) {
    return *DESC(module_desc, MODULE_DESC, ZE_MODULE_FORMAT_IL_SPIRV, input.size, input.data, flags);
}

ze_module_handle_t build(ze_module_desc_t desc) {
    ze_module_handle_t module;
    OK(zeModuleCreate(context, devices[0], &desc, &module, NULL));
    return module;
}

ze_kernel_handle_t kernel_of(ze_module_handle_t module, const char *name) {
    ze_kernel_handle_t kernel;
    OK(zeKernelCreate(module, DESC(kernel_desc, KERNEL_DESC, 0, name), &kernel));
    return kernel;
}

void *shared(size_t size) {
    void *address;
    OK(zeMemAllocShared(context, DESC(device_mem_alloc_desc, DEVICE_MEM_ALLOC_DESC),
                        DESC(host_mem_alloc_desc, HOST_MEM_ALLOC_DESC), size, 0, devices[0], &address));
    return memset(address, 0, size);
}

ze_command_list_handle_t immediate(void) {
    ze_command_list_handle_t list;
    OK(zeCommandListCreateImmediate(
        context, devices[0],
        DESC(command_queue_desc, COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS), &list));
    return list;
}

ze_event_handle_t event(void) {
    ze_event_pool_handle_t pool;
    ze_event_handle_t made;
    uint32_t flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
    OK(zeEventPoolCreate(context, DESC(event_pool_desc, EVENT_POOL_DESC, flags, 1), 0, NULL, &pool));
    OK(zeEventCreate(pool, DESC(event_desc, EVENT_DESC), &made));
    return made;
}

void drain(ze_command_list_handle_t list) {
    ze_event_handle_t done = event();
    OK(zeCommandListAppendBarrier(list, done, 0, NULL));
    OK(zeEventHostSynchronize(done, UINT64_MAX));
    OK(zeEventDestroy(done));
}

void run(ze_kernel_handle_t kernel, uint32_t groups) {
    ze_command_list_handle_t list = immediate();
    OK(zeCommandListAppendLaunchKernel(list, kernel, GROUPS(groups), NULL, 0, NULL));
    drain(list);
    OK(zeCommandListDestroy(list));
}

int main(int count, char **arguments) {
    EQUAL(count, 2);
    void (*chosen)(void) = dlsym(dlopen(NULL, RTLD_NOW), arguments[1]);
    EQUAL(chosen != NULL, 1);
    uint32_t drivers = 1, found = 2;
    OK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    OK(zeDriverGet(&drivers, &driver));
    OK(zeDeviceGet(driver, &found, devices));
    EQUAL(found, 2);
    OK(zeContextCreate(driver, DESC(context_desc, CONTEXT_DESC), &context));
    chosen();
}
