//! Raw modules and functions, globals, and what can be asked of a function.

use kernpak::package::Type;
use kernpak::{BuildOptions, Context, Program};

use crate::linking::{PLAIN, assert_has, built};
use crate::*;

fn own_program(device: &Device) -> Program {
    built(&Context::new([device.clone()]).unwrap(), PLAIN, &BuildOptions::new()).unwrap()
}

fn wrap(device: &Device, module: *mut c_void, ownership: Ownership) -> kernpak::Result<Program> {
    // SAFETY: the fake checks every handle.
    unsafe { cuda::program_from_raw(device, module, ownership) }
}

fn launch_one(kernel: &Kernel, stream: &Stream, x: &Buffer) {
    // SAFETY: the fake runs no code.
    unsafe { kernel.launch_unchecked(stream, &Geometry::new().grid([1]).block([32]), (x,)) }.unwrap();
    stream.synchronize().unwrap();
}

#[test]
fn a_borrowed_module_tells_its_kernels_and_stays_loaded() {
    on_sm_90(|fake, device, stream| {
        fake.limit_threads("one", 128);
        let (owner, x) = (own_program(device), floats(device, 1));
        let guest = wrap(device, cuda::raw_module(&owner, device).unwrap(), Ownership::Borrowed).unwrap();
        assert_eq!(guest.kernel_names().unwrap(), ["mapped", "nothing", "one", "pair", "scalars", "staged"]);
        assert_eq!(guest.kernel("one").unwrap().info(device).unwrap().max_threads, 128);
        launch_one(&guest.kernel("one").unwrap(), stream, &x);
        assert_eq!(words(&only_launch(fake)), [(8, address(&x))]);
        assert_has(&message(guest.native_binary(device)), "loaded elsewhere");
        drop(guest);
        assert_eq!(fake.alive().modules, 1);
    });
}

#[test]
fn an_owned_module_is_unloaded_unless_wrapping_it_failed() {
    on_sm_90(|fake, device, _| {
        fake.push_context(context_of(device));
        let module = fake.load_module(PLAIN.into()) as *mut c_void;
        fake.pop_context();
        for call in [
            "cuModuleGetFunctionCount",
            "cuModuleEnumerateFunctions",
            "cuFuncLoad",
            "cuFuncGetName",
            "cuFuncGetParamInfo",
        ] {
            fake.fail(call, 1, code::UNKNOWN);
            assert_has(&message(wrap(device, module, Ownership::Owned)), call);
        }
        let kernel = wrap(device, module, Ownership::Owned).unwrap().kernel("one").unwrap();
        assert_eq!(fake.alive().modules, 1);
        drop(kernel);
        assert_eq!(fake.alive().modules, 0);
        assert_eq!(message(wrap(device, std::ptr::null_mut(), Ownership::Owned)), "the CUDA module is null");
    });
}

#[test]
fn an_older_driver_needs_the_code_or_the_types() {
    on_device(Config::new((12, 2), &[90]), |fake, device, stream| {
        let (owner, x) = (own_program(device), floats(device, 1));
        let mut guest = wrap(device, cuda::raw_module(&owner, device).unwrap(), Ownership::Borrowed).unwrap();
        assert_eq!(guest.kernel_names().unwrap(), [""; 0]);
        // SAFETY: that is the module's code, and the fake checks every handle.
        unsafe {
            guest.describe(PLAIN).unwrap();
            let function = cuda::raw_function(&guest.kernel("one").unwrap(), device).unwrap();
            assert_has(&message(cuda::kernel_from_raw(device, function, None)), "give their types");
            launch_one(
                &cuda::kernel_from_raw(device, function, Some(&[Type::Unknown(8)])).unwrap(),
                stream,
                &x,
            );
        }
        assert_eq!(only_launch(fake).kernel, "one");
    });
}

#[test]
fn a_wrapped_function_keeps_its_handle_and_has_its_types_checked() {
    on_sm_90(|_, device, _| {
        let owner = own_program(device);
        let function = cuda::raw_function(&owner.kernel("one").unwrap(), device).unwrap();
        // SAFETY: the fake checks every handle.
        let wrap = |types| unsafe { cuda::kernel_from_raw(device, function, types) };
        let kernel = wrap(None).unwrap();
        assert_eq!((kernel.name(), cuda::raw_function(&kernel, device).unwrap()), ("one", function));
        assert_eq!(message(wrap(Some(&[]))), "`one` has 1 parameters, but 0 types were given");
        let narrow = [Type::Scalar(DType::F32)];
        assert_eq!(message(wrap(Some(&narrow))), "parameter 0 of `one` has 8 bytes, so it cannot be f32");
    });
}

#[test]
fn a_global_is_read_and_written_and_keeps_its_module() {
    on_sm_90(|fake, device, _| {
        fake.declare_global("table", 4);
        let (table, mut bytes) = (own_program(device).global(device, "table").unwrap(), [0; 3]);
        table.write(0, &[1, 2, 3, 4]).unwrap();
        table.read(1, &mut bytes).unwrap();
        assert_eq!((table.byte_len(), bytes, fake.alive().modules), (4, [2, 3, 4], 1));
    });
}

#[test]
fn occupancy_counts_the_whole_device_and_shared_memory_that_needs_opting_in() {
    on_sm_90(|fake, device, _| {
        fake.limit_threads("one", 512);
        let kernel = own_program(device).kernel("one").unwrap();
        let groups = |shared| kernel.resident_groups(device, [256, 1, 1], shared).unwrap();
        assert_eq!([0, 100_000, 300_000].map(groups), [32, 8, 0].map(Some));
        let info = kernel.info(device).unwrap();
        assert_eq!((info.registers, info.local_bytes, info.subgroup_size), (Some(128), Some(0), Some(32)));
        assert_eq!(kernel.suggest_block(device, [1 << 20]).unwrap(), [256, 1, 1]);
    });
}
