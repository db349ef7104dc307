//! UniFFI's generator, at the version that `sendoff-ffi` is built with.

fn main() {
    uniffi::uniffi_bindgen_main();
}
