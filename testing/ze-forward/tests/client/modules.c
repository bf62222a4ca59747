// Cases about modules and kernels.
#include "rig.h"

// The module that the native binary of `desc` loads as.
static ze_module_handle_t reloaded(ze_module_desc_t desc) {
    ze_module_handle_t first = build(desc);
    bytes binary = {0};
    OK(zeModuleGetNativeBinary(first, &binary.size, NULL));
    OK(zeModuleGetNativeBinary(first, &binary.size, binary.data = malloc(binary.size)));
    OK(zeModuleDestroy(first));
    desc = source(binary, NULL);
    desc.format = ZE_MODULE_FORMAT_NATIVE;
    ze_module_handle_t refused;
    binary.data[binary.size / 2] ^= 1;
    FAILS(zeModuleCreate(context, devices[0], &desc, &refused, NULL), INVALID_NATIVE_BINARY);
    binary.data[binary.size / 2] ^= 1;
    return build(desc);
}

static void log_says(ze_module_build_log_handle_t log, const char *words) {
    size_t size = 0;
    OK(zeModuleBuildLogGetString(log, &size, NULL));
    char text[size];
    OK(zeModuleBuildLogGetString(log, &size, text));
    fputs(text, stderr);
    EQUAL(strstr(text, words) != NULL, 1);
    OK(zeModuleBuildLogDestroy(log));
}

static void build_fails(ze_module_desc_t desc, const char *words) {
    ze_module_handle_t module;
    ze_module_build_log_handle_t log;
    FAILS(zeModuleCreate(context, devices[0], &desc, &module, &log), MODULE_BUILD_FAILURE);
    log_says(log, words);
}

void arguments_of_every_kind_survive_a_native_binary(void) {
    ze_kernel_handle_t sum = kernel_of(reloaded(source(file("local.spv"), NULL)), "group_sum");
    uint32_t *sums = shared(8), *in = shared(128 * 4);
    for (int i = 0; i < 128; i++) in[i] = i;
    SET(sum, 0, sums);
    SET(sum, 1, in);
    OK(zeKernelSetArgumentValue(sum, 2, 64 * 4, NULL));
    OK(zeKernelSetGroupSize(sum, 64, 1, 1));
    run(sum, 2);
    EQUAL(sums[0], 2016);
    EQUAL(sums[1], 6112);

    ze_kernel_handle_t by_value = kernel_of(reloaded(source(file("struct.spv"), NULL)), "by_value");
    struct { uint8_t tag; int scale; long bias; short step; } params = {1, 10, 1L << 40, 3};
    long *out = shared(4 * 8);
    SET(by_value, 0, out);
    SET(by_value, 1, params);
    run(by_value, 4);
    EQUAL(out[3], (1L << 40) + 34);
}

void wrong_arguments_are_refused(void) {
    ze_module_handle_t module = build(source(file("saxpy.spv"), NULL));
    ze_kernel_handle_t saxpy = kernel_of(module, "saxpy"), missing;
    void *pageable = &module;
    uint32_t zero = 0;
    FAILS(zeKernelCreate(module, DESC(kernel_desc, KERNEL_DESC, 0, "daxpy"), &missing), INVALID_KERNEL_NAME);
    FAILS(zeKernelSetArgumentValue(saxpy, 4, 4, &zero), INVALID_KERNEL_ARGUMENT_INDEX);
    FAILS(zeKernelSetArgumentValue(saxpy, 3, 8, &pageable), INVALID_KERNEL_ARGUMENT_SIZE);
    FAILS(zeKernelSetArgumentValue(saxpy, 0, 8, &pageable), INVALID_ARGUMENT);
    FAILS(zeCommandListAppendLaunchKernel(immediate(), saxpy, GROUPS(1), NULL, 0, NULL), INVALID_ARGUMENT);
    for (int i = 0; i < 2; i++) OK(zeKernelSetArgumentValue(saxpy, i, 8, NULL));
    for (int i = 2; i < 4; i++) SET(saxpy, i, zero);
    run(saxpy, 1);
    ze_command_list_handle_t other;
    OK(zeCommandListCreate(context, devices[1], DESC(command_list_desc, COMMAND_LIST_DESC), &other));
    FAILS(zeCommandListAppendLaunchKernel(other, saxpy, GROUPS(1), NULL, 0, NULL), INVALID_ARGUMENT);
    FAILS(zeModuleDestroy(module), HANDLE_OBJECT_IN_USE);
    OK(zeKernelDestroy(saxpy));
    FAILS(zeKernelSetGroupSize(saxpy, 1, 1, 1), INVALID_ARGUMENT);
    OK(zeModuleDestroy(module));
}

void a_required_group_size_is_enforced(void) {
    ze_module_handle_t module = build(source(file("reqd.spv"), NULL));
    const char *name;
    OK(zeModuleGetKernelNames(module, &(uint32_t){1}, &name));
    ze_kernel_handle_t kernel = kernel_of(module, name);
    char cut[3];
    OK(zeKernelGetName(kernel, &(size_t){sizeof cut}, cut));
    EQUAL(strcmp(cut, "re"), 0);
    ze_kernel_properties_t *properties = DESC(kernel_properties, KERNEL_PROPERTIES);
    OK(zeKernelGetProperties(kernel, properties));
    EQUAL(properties->numKernelArgs, 1);
    EQUAL(properties->requiredGroupSizeY, 4);
    EQUAL(properties->maxSubgroupSize >= 4, 1);
    uint32_t x, y, z, *out = shared(64 * 4);
    OK(zeKernelSuggestGroupSize(kernel, 1000, 7, 1, &x, &y, &z));
    EQUAL(1000 % x + 7 % y + z, 1);
    FAILS(zeKernelSetGroupSize(kernel, x, y, z), INVALID_GROUP_SIZE_DIMENSION);
    OK(zeKernelSetGroupSize(kernel, 8, 4, 2));
    SET(kernel, 0, out);
    run(kernel, 1);
    EQUAL(out[63], 80402);
}

void constants_take_their_sizes_from_the_module(void) {
    uint32_t ids[] = {1, 2, 3, 4};
    const void *values[] = {&(int){11}, &(float){2.5f}, &(long){1L << 40}, &(char){1}};
    ze_module_desc_t desc = source(file("spec.spv"), NULL);
    desc.pConstants = &(ze_module_constants_t){4, ids, values};
    ze_kernel_handle_t kernel = kernel_of(reloaded(desc), "spec");
    long *out = shared(4 * 8), wanted[] = {11, 25, 1L << 40, 1};
    SET(kernel, 0, out);
    run(kernel, 1);
    for (int i = 0; i < 4; i++) EQUAL(out[i], wanted[i]);
    ids[0] = 99;
    build_fails(desc, "constant 99");
}

static void triples(ze_module_handle_t module) {
    ze_kernel_handle_t kernel = kernel_of(module, "use_triple");
    int *out = shared(8 * 4);
    SET(kernel, 0, out);
    run(kernel, 8);
    EQUAL(out[7], 22);
}

void modules_link_statically(void) {
    bytes user = file("import.spv"), library = file("export.spv");
    size_t sizes[] = {user.size, library.size, library.size};
    const uint8_t *inputs[] = {user.data, library.data, library.data};
    ze_module_program_exp_desc_t *program = DESC(module_program_exp_desc, MODULE_PROGRAM_EXP_DESC, 2, sizes, inputs);
    ze_module_desc_t desc = source(user, NULL);
    desc.pNext = program;
    triples(reloaded(desc));
    program->count = 3;
    build_fails(desc, "triple");
}

void modules_link_dynamically(void) {
    ze_module_handle_t modules[] = {reloaded(source(file("import.spv"), NULL)), build(source(file("export.spv"), NULL))};
    ze_module_properties_t *properties = DESC(module_properties, MODULE_PROPERTIES);
    OK(zeModuleGetProperties(modules[0], properties));
    EQUAL(properties->flags, ZE_MODULE_PROPERTY_FLAG_IMPORTS);
    ze_kernel_handle_t kernel;
    FAILS(zeKernelCreate(modules[0], DESC(kernel_desc, KERNEL_DESC, 0, "use_triple"), &kernel), INVALID_MODULE_UNLINKED);
    ze_module_build_log_handle_t log;
    FAILS(zeModuleDynamicLink(2, modules, &log), MODULE_LINK_FAILURE);
    log_says(log, "triple");
    modules[1] = reloaded(source(file("export.spv"), "-library-compilation"));
    OK(zeModuleDynamicLink(2, modules, NULL));
    triples(modules[0]);
}

void globals_are_shared_with_the_host(void) {
    size_t size;
    void *counter;
    FAILS(zeModuleGetGlobalPointer(build(source(file("global.spv"), NULL)), "counter", &size, &counter), INVALID_ARGUMENT);
    ze_module_desc_t desc = source(file("global.spv"), "-ze-take-global-address");
    ze_module_handle_t modules[] = {build(desc), reloaded(desc)};
    for (int i = 0; i < 2; i++) {
        FAILS(zeModuleGetGlobalPointer(modules[i], "nothing", &size, &counter), INVALID_ARGUMENT);
        OK(zeModuleGetGlobalPointer(modules[i], "counter", &size, &counter));
        EQUAL(size, 4);
        ze_command_list_handle_t list = immediate();
        int value = 100, *out = shared(8);
        FAILS(zeCommandListAppendMemoryCopy(list, counter, out, 8, NULL, 0, NULL), INVALID_SIZE);
        OK(zeCommandListAppendMemoryCopy(list, counter, &value, 4, NULL, 0, NULL));
        drain(list);
        ze_kernel_handle_t bump = kernel_of(modules[i], "bump");
        SET(bump, 0, out);
        run(bump, 1);
        EQUAL(out[0], 101);
        EQUAL(out[1], 4);
    }
}

void bad_modules_fail_with_a_log(void) {
    bytes whole = file("saxpy.spv");
    for (size_t size = 1; size < whole.size; size++) {
        // The capabilities alone are a module, with nothing in it.
        if (size > 20 && size < 128) continue;
        build_fails(source((bytes){size, whole.data}, NULL), "the ");
    }
    build_fails(source(file("saxpy.cl"), NULL), "SPIR-V");
}
