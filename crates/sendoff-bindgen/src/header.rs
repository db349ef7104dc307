//! Prints the C header of `sendoff-ffi`.

use cbindgen::{Builder, Config, DocumentationStyle, Language};

fn main() -> Result<(), cbindgen::Error> {
    let mut config = Config::default();
    config.language = Language::C;
    config.cpp_compat = true;
    config.documentation_style = DocumentationStyle::C99;
    config.include_guard = Some("SENDOFF_H".to_owned());
    config.header = Some("// Generated from src/dart.rs. README.md has the command.".to_owned());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../sendoff-ffi/src/dart.rs");
    Builder::new().with_config(config).with_src(source).generate()?.write(std::io::stdout());
    Ok(())
}
