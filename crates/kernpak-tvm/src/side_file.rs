//! The `.tvm_meta.json` file beside a loose module, which holds its function information.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Error, Result, quoted};
use crate::stream::check_distinct;
use crate::{Era, Function, function};

/// The contents of a `.tvm_meta.json` file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SideFile {
    /// In the order of the file.
    pub functions: Vec<Function>,
}

#[derive(Deserialize)]
struct Document {
    #[serde(deserialize_with = "in_order")]
    func_info: Vec<(String, Info)>,
}

#[derive(Deserialize)]
struct Info {
    arg_types: Vec<String>,
    #[serde(alias = "thread_axis_tags")]
    launch_param_tags: Vec<String>,
    #[serde(default)]
    arg_extra_tags: Vec<u32>,
}

fn in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, Info)>, D::Error> {
    struct Entries;
    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, Info)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map of functions")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    deserializer.deserialize_map(Entries)
}

impl SideFile {
    /// What takes the place of a module file's extension.
    pub const EXTENSION: &str = "tvm_meta.json";

    /// One that lists those functions.
    pub fn new(functions: Vec<Function>) -> Self {
        Self { functions }
    }

    /// Where TVM looks for the side file of the module at `module`.
    #[doc(hidden)]
    pub fn beside(module: &Path) -> PathBuf {
        module.with_extension(Self::EXTENSION)
    }

    /// Reads one of any release.
    pub fn read(json: &[u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let Document { func_info } = serde_json::from_slice(json).map_err(Error::new)?;
        check_distinct("function", func_info.iter().map(|(name, _)| name))?;
        let function = |(name, info): &(String, Info)| {
            info.function(name).map_err(|error| error.within(format_args!("the function {}", quoted(name))))
        };
        func_info.iter().map(function).collect::<Result<_>>().map(Self::new)
    }

    /// The text that TVM of that release would write, with no key that it would refuse.
    pub fn to_text(&self, era: Era) -> Result<String> {
        if !era.has_loose_files() {
            return Err(Error::new(format_args!("TVM {era} loads no loose modules, only libraries")));
        }
        Function::check_all(&self.functions, era)?;
        let text = |text: &dyn fmt::Display| Json::Plain(Value::from(text.to_string()));
        let info = |Function { name, args, tags }: &Function| {
            let types = args.iter().map(|arg| text(&arg.data_type())).collect();
            let tags = tags.iter().map(|tag| text(&era.spell(*tag))).collect();
            let extra = args.iter().map(|arg| Json::Plain(arg.extra_tag().into())).collect();
            let tags_key = if era < Era::LAUNCH_PARAMS { "thread_axis_tags" } else { "launch_param_tags" };
            let mut fields = vec![
                ("name".into(), text(&"")),
                ("arg_types".into(), Json::List(types, true)),
                (tags_key.into(), Json::List(tags, true)),
            ];
            if era >= Era::EXTRA_TAGS {
                fields.push(("arg_extra_tags".into(), Json::List(extra, args.len() > 10)));
            }
            (name.clone(), Json::Object(fields, true))
        };
        let functions = Json::Object(self.functions.iter().map(info).collect(), self.functions.len() > 1);
        let root = vec![("tvm_version".into(), text(&"0.1.0")), ("func_info".into(), functions)];
        Ok(Json::Object(root, true).text(0, true))
    }
}

impl Info {
    fn function(&self, name: &str) -> Result<Function> {
        let types = self.arg_types.iter().map(|ty| ty.parse()).collect::<Result<Vec<_>>>()?;
        let tags = self.launch_param_tags.iter().map(|tag| tag.parse().map_err(Error::new));
        let args = function::arguments(&types, &self.arg_extra_tags).map_err(Error::new)?;
        Ok(Function::new(name, args, tags.collect::<Result<_>>()?))
    }
}

/// JSON as TVM lays it out. Each container says whether its items get a line each.
enum Json {
    Plain(Value),
    List(Vec<Json>, bool),
    Object(Vec<(String, Json)>, bool),
}

impl Json {
    /// A closing bracket gets its own line only if the container's parent is `spread` too.
    fn text(&self, depth: usize, spread: bool) -> String {
        let (items, lines, brackets): (Vec<_>, _, _) = match self {
            Self::Plain(value) => return value.to_string(),
            Self::List(items, lines) => {
                (items.iter().map(|item| item.text(depth + 1, *lines)).collect(), *lines, ['[', ']'])
            }
            Self::Object(fields, lines) => {
                let field = |(key, value): &(String, Self)| {
                    format!("{}: {}", Value::from(key.as_str()), value.text(depth + 1, *lines))
                };
                (fields.iter().map(field).collect(), *lines, ['{', '}'])
            }
        };
        let line =
            |wanted: bool, depth| if wanted { format!("\n{}", "  ".repeat(depth)) } else { String::new() };
        let end = line(lines && spread && !items.is_empty(), depth);
        let items: Vec<_> = items.iter().map(|item| line(lines, depth + 1) + item).collect();
        format!("{}{}{end}{}", brackets[0], items.join(", "), brackets[1])
    }
}
