use std::collections::BTreeMap;

use rankwire::{Any, ErrorKind, Pod, run_local};
use serde::{Deserialize, Serialize};

use crate::{LONG, assert_fails, numbers, on_each_transport};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    Stop,
    Run { name: String, inputs: Vec<u64>, limits: BTreeMap<(u8, i128), Option<f32>> },
}

#[test]
fn values_of_any_shape_arrive() {
    let limits = BTreeMap::from([((1, i128::MIN), Some(0.1)), ((2, 0), None)]);
    let orders = [Order::Stop, Order::Run { name: "größe".into(), inputs: numbers(LONG), limits }];
    on_each_transport(2, |world| {
        if world.rank() == 0 {
            world.send_value(1, 3, "borrowed")?;
            return world.send_value(1, 4, &orders[..]);
        }
        assert_eq!(world.recv_value::<String>(Any, Any)?.0, "borrowed");
        let (received, status) = world.recv_value::<Vec<Order>>(Any, Any)?;
        assert_eq!((&received[..], status.tag()), (&orders[..], 4));
        Ok(())
    });
}

#[test]
fn another_type_or_plain_bytes_are_errors() {
    run_local(1, |world| {
        let kind = ErrorKind::InvalidData;
        world.send_value(0, 0, &-1_i32)?;
        assert_fails(world.recv_value::<u32>(0, 0), kind, "from rank 0 with tag 0 is not a `u32`");
        world.send_value(0, 0, &1.0_f64)?;
        assert_fails(world.recv_value::<u64>(0, 0), kind, "is not a `u64`");
        world.send_value(0, 0, &(1, 2, 3))?;
        assert_fails(world.recv_value::<(u8, u8)>(0, 0), kind, "is not a `(u8, u8)`");
        world.send_value(0, 0, "Pause")?;
        assert_fails(world.recv_value::<Order>(0, 0), kind, "unknown variant");
        for bytes in [&[][..], &[0; 4], &[1, 2, 3, 4, 5]] {
            world.send(0, 0, bytes)?;
            assert_fails(world.recv_value::<u8>(0, 0), kind, "tag 0 is ");
        }
        assert_fails(world.recv_value::<u8>(None, 0), ErrorKind::InvalidRank, "null peer");
        Ok(())
    })
    .unwrap();
}

#[test]
fn values_are_broadcast_and_gathered() {
    let order =
        |rank: usize| Order::Run { name: "n".repeat(rank), inputs: numbers(rank * 9000), limits: [].into() };
    on_each_transport(3, |world| {
        let rank = world.rank();
        assert_eq!(world.broadcast_value(2, (rank == 2).then(|| order(2)))?, order(2));
        let all = [0, 1, 2].map(order);
        assert_eq!(world.gather_values(1, &order(rank))?, if rank == 1 { &all[..] } else { &[] });
        assert_eq!(world.all_gather_values(&order(rank))?, all);
        Ok(())
    });
}

#[test]
fn a_rank_with_no_value_leaves_nobody_waiting() {
    #[derive(Debug, Serialize, Deserialize)]
    enum Shy {
        Shown,
        #[serde(skip)]
        Hidden,
    }
    on_each_transport(3, |world| {
        let (missing, mine) = (world.broadcast_value::<u8>(1, None), [Shy::Shown, Shy::Hidden]);
        let hidden = world.all_gather_values(&mine[world.rank() % 2]);
        if world.rank() == 1 {
            assert_fails(missing, ErrorKind::InvalidArgument, "the root has no value");
            assert_fails(hidden, ErrorKind::InvalidArgument, "cannot be serialized");
        } else {
            assert_fails(missing, ErrorKind::InvalidData, "the value of rank 1 is missing");
            assert_fails(hidden, ErrorKind::InvalidData, "the value of rank 1 is missing");
        }
        Ok(())
    });
}

/// This crate does not depend on `bytemuck`.
#[test]
fn plain_structs_derive_pod() {
    #[derive(Clone, Copy, Debug, PartialEq, Pod)]
    #[repr(C)]
    struct Particle {
        position: [f64; 2],
        id: Id<u32>,
        charge: f32,
    }
    #[derive(Clone, Copy, Debug, PartialEq, Pod)]
    #[repr(transparent)]
    struct Id<T>(T);

    fn echo<T: Pod>(world: &rankwire::World, value: T) -> rankwire::Result<Vec<T>> {
        Ok(world.all_gather_vecs(&[value])?.concat())
    }
    let particle = Particle { position: [1.0, 2.0], id: Id(7), charge: -1.0 };
    assert_eq!(run_local(2, |world| echo(world, particle)).unwrap(), [[particle; 2]; 2]);
}
