//! Temporary files.

use std::{
    io::{Read, Write},
    sync::Arc,
    thread,
};

use segmentry::operator::{TempError, TempSpace};

#[test]
fn files_have_no_name_and_share_one_cap() {
    let folder = tempfile::tempdir().unwrap();
    let space = TempSpace::new(folder.path(), 1024);
    let (mut first, mut second) = (space.create().unwrap(), space.create().unwrap());
    first.write_all(&[1; 1000]).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let error = second.write_all(&[2; 25]).unwrap_err().downcast::<TempError>().unwrap();
    assert_eq!(error.to_string(), "temporary files would exceed their limit of 1 KiB");
    assert_eq!((second.len(), space.used_bytes()), (0, 1000));

    drop(first);
    second.write_all(&[2; 25]).unwrap();
    assert_eq!(space.used_bytes(), 25);
}

#[test]
fn threads_read_their_own_ranges() {
    let bytes: Vec<u8> = (0..100_000).map(|i| (i % 251) as u8).collect();
    let mut file = TempSpace::default().create().unwrap();
    file.append(&bytes).unwrap();
    let file = Arc::new(file);
    thread::scope(|scope| {
        for start in [0, 33_333, 100_000, 200_000] {
            let (mut reader, expected) =
                (file.reader(start as u64..u64::MAX), bytes.get(start..).unwrap_or_default());
            scope.spawn(move || {
                let mut actual = Vec::new();
                reader.read_to_end(&mut actual).unwrap();
                assert!(actual == expected);
            });
        }
    });
}
