//! The input is a file for `import`. It is refused whole, naming the line, or else it is stored:
//! then it survives an export and a second import, and Windows line ends change nothing.

#![no_main]

use std::fs::File;
use std::io::Cursor;

use sendoff::testing::Rig;
use sendoff::{ErrorKind, Result, Status};
use sendoff_fuzz::{block_on, new_store};

libfuzzer_sys::fuzz_target!(|file: &[u8]| block_on(check(file)));

async fn check(file: &[u8]) {
    thread_local!(static EMPTY: Rig = new_store());
    // Most inputs are refused, and a refusal must leave the store as good as new.
    let lines: Vec<_> = file.split(|byte| *byte == b'\n').collect();
    let empty = EMPTY.with(|rig| rig.outbox().clone());
    let spoiled = [file, b"\nspoiled"].concat();
    let error = empty.import(Cursor::new(spoiled), "default").await.unwrap_err();
    assert_eq!(empty.status().await.unwrap(), Status::default(), "a refusal stored something");
    assert!(
        matches!(error.kind(), ErrorKind::Invalid | ErrorKind::IdReused | ErrorKind::NotFound),
        "{error}"
    );
    let message = error.to_string();
    let (number, _) = message.strip_prefix("line ").unwrap().split_once(':').unwrap();
    let number: usize = number.parse().unwrap();
    if number <= lines.len() {
        return assert!(!lines[number - 1].trim_ascii().is_empty(), "a blank line is blamed");
    }

    let (count, exported) = round_trip(file).await.expect("only the spoiled line was refused");
    assert_eq!(count, lines.iter().filter(|line| line.contains(&b'{')).count() as u64);
    let (_, again) = round_trip(exported.as_bytes()).await.expect("an export can be imported");
    assert_eq!(again, exported);
    let from_windows = ["\u{feff}".as_bytes(), &lines.join(&b"\r\n\r\n"[..])].concat();
    assert_eq!(round_trip(&from_windows).await.unwrap(), (count, exported));
}

/// Imports into a new store, and answers the count and that store's export.
async fn round_trip(file: &[u8]) -> Result<(u64, String)> {
    let rig = new_store();
    let count = rig.outbox().import(Cursor::new(file.to_vec()), "default").await?;
    let path = rig.path().with_extension("jsonl");
    rig.outbox().export(File::create(&path).unwrap()).await?;
    Ok((count, std::fs::read_to_string(path).unwrap()))
}
