//! CUDA C++ through NVRTC, loaded at run time.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::OnceLock;

use kernpak_package::Target;
use libloading::Library;

use super::headers::Headers;
use super::tool::{self, Environment};
use super::{CONSTANT_HEADER, Form, Goal, Job, Linkage, Output, lto};
use crate::Error;
use crate::input::children;

pub(super) const NAME: &str = "NVRTC";
pub(super) const VARIABLE: &str = "KERNPAK_NVRTC";

/// Each library, newest first, and the folder that holds it within a Python environment.
const RELEASES: [(&str, &str); 2] =
    [("libnvrtc.so.13", "nvidia/cu13/lib"), ("libnvrtc.so.12", "nvidia/cuda_nvrtc/lib")];

/// A source of templates alone has no definition with external linkage. The symbols of its anonymous
/// namespaces would then differ from run to run, and so from one target to the next.
const ANCHOR: &str = "\n\nextern \"C\" __device__ void kernpak_anchor() {}\n";

type Program = *mut c_void;
type Strings = *const *const c_char;
/// A call that gives a size in bytes, and one that fills a buffer of that size.
type Getter =
    (unsafe extern "C" fn(Program, *mut usize) -> c_int, unsafe extern "C" fn(Program, *mut c_char) -> c_int);

/// The calls of `nvrtc.h` that are in use.
pub(super) struct Nvrtc {
    create:
        unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    count_architectures: unsafe extern "C" fn(*mut c_int) -> c_int,
    list_architectures: unsafe extern "C" fn(*mut c_int) -> c_int,
    add_name: unsafe extern "C" fn(Program, *const c_char) -> c_int,
    lowered_name: unsafe extern "C" fn(Program, *const c_char, *mut *const c_char) -> c_int,
    log: Getter,
    ptx: Getter,
    cubin: Getter,
    lto_ir: Getter,
    includes: Vec<PathBuf>,
    path: PathBuf,
    identity: OnceLock<Option<String>>,
}

impl Nvrtc {
    pub fn find(environment: &Environment) -> Result<Option<Self>, String> {
        let toolkits: Vec<_> = environment.cuda_homes().chain([Path::new("/usr/local/cuda")]).collect();
        let open = |path: &Path| Self::open(path, &toolkits);
        if let Some(named) = environment.get(VARIABLE) {
            let failed = |error: libloading::Error| {
                let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                format!("{VARIABLE} is {}, which does not load as NVRTC: {cause}", named.display())
            };
            return open(named).map(Some).map_err(failed);
        }
        let mut folders = vec![PathBuf::new()];
        folders.extend(toolkits.iter().flat_map(|home| [home.join("lib64"), home.join("lib")]));
        let mut installed = RELEASES.iter().flat_map(|(name, _)| folders.iter().map(move |f| f.join(name)));
        Ok(installed.find_map(|path| open(&path).ok()).or_else(|| {
            let python = environment.search(&["python3", "python"], &[])?;
            let sites = tool::ask(&python, &["-c", "import sys; print(*filter(None, sys.path), sep='\\n')"]);
            let wheels = RELEASES.iter().flat_map(|release| sites.iter().map(move |site| (site, release)));
            wheels
                .map(|(site, (name, folder))| Path::new(site).join(folder).join(name))
                .find_map(|p| open(&p).ok())
        }))
    }

    fn open(path: &Path, toolkits: &[&Path]) -> Result<Self, libloading::Error> {
        // SAFETY: this is NVRTC, or what the user vouches for as NVRTC, and its initializers ask
        // nothing of us.
        let library = unsafe { Library::new(path) }?;
        // A bare name also finds one that this process has loaded from a wheel, whose headers are beside it.
        let located =
            path.parent().filter(|folder| folder.as_os_str().is_empty()).and_then(|_| locate(&library));
        let path = located.as_deref().unwrap_or(path);
        // SAFETY: each field has the type that `nvrtc.h` declares for its symbol, and the library
        // is never unloaded.
        let nvrtc = unsafe {
            Self {
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                error_string: *library.get("nvrtcGetErrorString")?,
                count_architectures: *library.get("nvrtcGetNumSupportedArchs")?,
                list_architectures: *library.get("nvrtcGetSupportedArchs")?,
                add_name: *library.get("nvrtcAddNameExpression")?,
                lowered_name: *library.get("nvrtcGetLoweredName")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                ptx: (*library.get("nvrtcGetPTXSize")?, *library.get("nvrtcGetPTX")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                lto_ir: (*library.get("nvrtcGetLTOIRSize")?, *library.get("nvrtcGetLTOIR")?),
                includes: includes(path, toolkits),
                path: path.into(),
                identity: OnceLock::new(),
            }
        };
        // It registers work for the end of threads and of the process.
        mem::forget(library);
        // NVRTC opens its built-in headers by name, and not every build looks beside itself.
        let is_builtins = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libnvrtc-builtins.so."))
        };
        for builtins in path.parent().and_then(|f| children(f).ok()).into_iter().flatten().filter(is_builtins)
        {
            // SAFETY: it is part of the NVRTC that was just loaded, which would load it anyway.
            mem::forget(unsafe { Library::new(&builtins) });
        }
        Ok(nvrtc)
    }

    /// The architectures that it compiles for, as in 75.
    pub fn architectures(&self) -> Vec<u32> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        if unsafe { (self.count_architectures)(&mut count) } != 0 {
            return Vec::new();
        }
        let mut numbers = vec![0; count.try_into().unwrap_or(0)];
        // SAFETY: it writes as many integers as it has just said. A failure leaves zeros.
        unsafe { (self.list_architectures)(numbers.as_mut_ptr()) };
        numbers.into_iter().map(c_int::unsigned_abs).collect()
    }

    /// The library, if its place is known.
    pub fn file(&self) -> Option<&Path> {
        Some(&*self.path).filter(|path| path.is_file())
    }

    /// `nvrtcVersion` leaves out the patch level, but the start of any PTX names the very build.
    pub fn identity(&self) -> Option<String> {
        let identify = || {
            let empty = Input {
                source: String::new(),
                headers: BTreeMap::new(),
                options: Vec::new(),
                instance: None,
                form: Form::Ptx,
            };
            let ptx = String::from_utf8(self.run(Path::new("empty.cu"), empty).ok()?.image).ok()?;
            Some(format!("{ptx}{:?}{:?}", self.file().and_then(tool::stamp), self.includes))
        };
        self.identity.get_or_init(identify).clone()
    }

    pub fn compile(&self, job: &Job, goal: Goal) -> Result<Output, Error> {
        let (source, local) = (crate::text::read(&job.path)?, job.search_path()?);
        let Headers { files, is_complete, texts } = Headers::find(job, &self.includes)?;
        let folders = local.iter().chain(&self.includes);
        let mut options: Vec<_> =
            folders.map(|folder| format!("--include-path={}", folder.display())).collect();
        let is_lto = goal.form == Form::LtoIr;
        options.push(format!(
            "--gpu-architecture={}",
            if is_lto { Goal { form: Form::Ptx, ..goal } } else { goal }
        ));
        options.extend(is_lto.then(|| "-dlto".into()));
        options.extend((job.linkage != Linkage::None).then(|| "-rdc=true".into()));
        let (defines, head) = job.cuda_defines();
        let mut source = if head.is_empty() { source } else { format!("{head}#line 1\n{source}") };
        source.extend(job.instance.as_ref().map(|_| ANCHOR));
        options.extend(defines.iter().map(|(name, value)| format!("-D{name}={value}")));
        options.extend_from_slice(&job.options);
        let mut headers = texts.unwrap_or_default();
        headers.entry(CONSTANT_HEADER.0.into()).or_insert(CONSTANT_HEADER.1.into());
        headers.extend(job.shim.clone().map(|shim| (super::SHIM_HEADER.into(), shim)));
        let input = Input { source, headers, options, instance: job.instance.as_ref(), form: goal.form };
        // NVRTC does not say what it read, and an option can make it read what no source names.
        let reads_more =
            job.options.iter().any(|o| o.starts_with("-include") || o.starts_with("--pre-include"));
        let mut output = self.run(&job.path, input)?;
        if let (Target::Cuda(sm), true) = (goal.target, is_lto) {
            output.image = lto::wrap(&output.image, sm);
        }
        Ok(Output { files: (is_complete && !reads_more).then_some(files), ..output })
    }

    fn run(
        &self,
        path: &Path,
        Input { source, headers, options, instance, form }: Input<'_>,
    ) -> Result<Output, Error> {
        let main = [source, path.file_name().unwrap_or_default().to_string_lossy().into()];
        let texts = || {
            Some([
                Texts::new(&main)?,
                Texts::new(headers.values())?,
                Texts::new(headers.keys())?,
                Texts::new(&options)?,
                Texts::new(instance)?,
            ])
        };
        let [main, contents, names, options, instance] =
            texts().ok_or_else(|| Error::input(path, "it is not text"))?;
        let instance = instance.pointers.first().copied();

        let mut program = ptr::null_mut();
        // SAFETY: every string ends in NUL and outlives the call, and both lists of headers have the
        // length that is passed.
        let mut status = unsafe {
            let [source, name] = [main.pointers[0], main.pointers[1]];
            (self.create)(
                &mut program,
                source,
                name,
                names.count,
                contents.pointers.as_ptr(),
                names.pointers.as_ptr(),
            )
        };
        let (mut image, mut log, mut symbol) = (Vec::new(), Vec::new(), None);
        if status == 0 {
            // SAFETY: `program` is live until it is destroyed here, and the strings are as above. The
            // lowered name belongs to the program, and is copied before that.
            unsafe {
                status = instance.map_or(0, |instance| (self.add_name)(program, instance));
                if status == 0 {
                    status = (self.compile)(program, options.count, options.pointers.as_ptr());
                }
                if let (Some(instance), 0) = (instance, status) {
                    let mut lowered = ptr::null();
                    status = (self.lowered_name)(program, instance, &mut lowered);
                    symbol = (!lowered.is_null()).then(|| CStr::from_ptr(lowered).to_string_lossy().into());
                }
                log = fetch(program, self.log);
                image = fetch(
                    program,
                    match form {
                        Form::Plain => self.cubin,
                        Form::Ptx => self.ptx,
                        Form::LtoIr => self.lto_ir,
                    },
                );
                (self.destroy)(&mut program);
            }
        }
        let mut log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n', ' ']).to_string();
        if status == 0 {
            image.pop_if(|last| form == Form::Ptx && *last == 0);
            return Ok(Output { image, log, symbol, files: None });
        }
        if log.is_empty() {
            // SAFETY: it gives a static string for any code, known or not.
            log = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy().into();
        }
        Err(Error::compile(path, NAME, log))
    }
}

/// The file that the system's loader chose.
#[cfg(unix)]
fn locate(library: &Library) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: the symbol is taken as an address and never called. `Dl_info` is plain pointers, and the
    // name that `dladdr` puts in it lives as long as the library.
    let name = unsafe {
        let address: *const c_void = *library.get("nvrtcVersion").ok()?;
        let mut info: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| CStr::from_ptr(info.dli_fname))?
    };
    Some(std::ffi::OsStr::from_bytes(name.to_bytes()).into())
}

#[cfg(not(unix))]
fn locate(_: &Library) -> Option<PathBuf> {
    None
}

/// What a program is made from.
struct Input<'a> {
    source: String,
    headers: BTreeMap<String, String>,
    options: Vec<String>,
    instance: Option<&'a String>,
    form: Form,
}

/// What a getter gives, or nothing if it fails.
///
/// # Safety
/// `program` is live, and `getter` is from the library that made it.
unsafe fn fetch(program: Program, (size, fill): Getter) -> Vec<u8> {
    let mut length = 0;
    // SAFETY: the caller vouches for `program`, and it writes one size.
    if unsafe { size(program, &mut length) } != 0 || length == 0 {
        return Vec::new();
    }
    let mut bytes = vec![0_u8; length];
    // SAFETY: the buffer has the size that it has just asked for.
    if unsafe { fill(program, bytes.as_mut_ptr().cast()) } == 0 { bytes } else { Vec::new() }
}

/// An array of C strings.
struct Texts {
    pointers: Vec<*const c_char>,
    count: c_int,
    _owned: Vec<CString>,
}

impl Texts {
    fn new<'a>(texts: impl IntoIterator<Item = &'a String>) -> Option<Self> {
        let owned =
            texts.into_iter().map(|text| CString::new(text.as_str()).ok()).collect::<Option<Vec<_>>>()?;
        let pointers = owned.iter().map(|text| text.as_ptr()).collect();
        Some(Self { pointers, count: owned.len().try_into().ok()?, _owned: owned })
    }
}

/// The headers that came with the library, as in `cuda_fp16.h`, and then those of `toolkits`.
fn includes(library: &Path, toolkits: &[&Path]) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    if let Some(root) = library.ancestors().nth(2).filter(|root| !root.as_os_str().is_empty()) {
        roots.push(root.to_path_buf());
        // CUDA 12 has a wheel for each component.
        if root.ends_with("nvidia/cuda_nvrtc") {
            roots.extend(["cuda_runtime", "cuda_cccl", "cuda_nvcc"].map(|wheel| root.with_file_name(wheel)));
        }
    }
    roots.extend(toolkits.iter().map(PathBuf::from));
    let folders = roots.iter().flat_map(|root| [root.join("include"), root.join("include/cccl")]);
    folders.filter(|folder| folder.is_dir()).collect()
}
