//! Prints the C header of `sendoff-ffi`.

use cbindgen::{Builder, Config, DocumentationStyle, Language};

fn main() -> Result<(), cbindgen::Error> {
    let config = Config {
        language: Language::C,
        cpp_compat: true,
        documentation_style: DocumentationStyle::C99,
        include_guard: Some("SENDOFF_H".to_owned()),
        header: Some("// Generated from src/dart.rs. README.md has the command.".to_owned()),
        ..Config::default()
    };
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../sendoff-ffi/src/dart.rs");
    Builder::new().with_config(config).with_src(source).generate()?.write(std::io::stdout());
    Ok(())
}
