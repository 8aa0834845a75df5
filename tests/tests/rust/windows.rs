//! Windows and a host's table.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rankwire::{Error, ErrorKind, Update};

use crate::on_each_transport;

#[test]
fn each_scope_gives_access_until_it_ends() {
    on_each_transport(3, |world| {
        let (rank, size) = (world.rank(), world.size());
        let (right, mut window) = ((rank + 1) % size, world.window::<f64>(30_000 + rank)?);
        window.fence(|epoch| epoch.put(right, 0, &vec![rank as f64; 30_000]))?;
        let mut got = vec![0.0; 30_000];
        window.fence(|epoch| epoch.start_get(right, 0, &mut got))?;
        assert!(got.iter().all(|&value| value == rank as f64));

        window.lock_all(|epoch| {
            (0..size).try_for_each(|to| epoch.accumulate(to, 7, Update::Max, &[9.0 + rank as f64]))
        })?;
        world.barrier()?;
        assert_eq!(window.local(|own| (own.len(), own[7]))?, (30_000 + rank, 11.0));
        window.close()
    });
}

#[test]
fn a_mistake_or_a_panic_closes_its_epoch_and_leaves_the_window_usable() {
    on_each_transport(2, |world| {
        let (other, mut window) = (1 - world.rank(), world.window::<f32>(1)?);
        let kind = |outcome: rankwire::Result<()>| outcome.unwrap_err().kind();
        assert_eq!(kind(window.fence(|epoch| epoch.put(other, 1, &[0.0]))), ErrorKind::OutsideWindow);
        assert_eq!(
            kind(window.lock(other, |epoch| epoch.put(world.rank(), 0, &[0.0]))),
            ErrorKind::InvalidArgument
        );
        assert_eq!(
            kind(window.lock(other, |epoch| epoch.accumulate(other, 0, Update::BitOr, &[0.0]))),
            ErrorKind::InvalidArgument
        );
        let panics = || window.lock::<()>(other, |_| std::panic::resume_unwind(Box::new(())));
        assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
        assert_eq!(window.lock(other, |epoch| epoch.compare_and_swap(other, 0, 0.0, 1.0))?, 0.0);
        window.close()
    });
}

#[test]
fn one_rank_fills_a_hosts_table_or_fails_it_for_all() {
    on_each_transport(3, |world| {
        let table = world.host_table(100, |table| {
            table.fill(world.rank() + 5);
            Ok(())
        })?;
        assert_eq!(*table, [5; 100]);
        assert!(world.host_table::<u8>(0, |_| Err(Error::other("no file"))).is_err());
        Ok(())
    });
}
