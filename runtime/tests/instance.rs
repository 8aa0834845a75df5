//! The process's one instance, which is why this test has a program of its own.

use rankwire_runtime::{Call, ErrorKind, Instance, Options};

#[test]
fn the_rank_lasts_until_its_last_hold_is_released() {
    let call = Call::named("test");
    let [first, second, third] = [(); 3].map(|()| Instance::acquire(&Options::default()).unwrap());
    assert_eq!(first.facts().id, second.facts().id);
    let probe = |instance: &Instance| instance.comm().iprobe(0, 0).map(drop).map_err(|error| error.kind());
    first.release(&call).unwrap();
    assert_eq!(first.release(&call).unwrap_err().kind(), ErrorKind::Closed);
    drop(third);
    assert_eq!(probe(&second), Ok(()));
    second.release(&call).unwrap();
    assert_eq!(probe(&second), Err(ErrorKind::Closed));
    assert_ne!(Instance::acquire(&Options::default()).unwrap().facts().id, first.facts().id);
}
