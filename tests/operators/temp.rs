//! Temporary files.

use std::io::Write;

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
