use std::collections::BTreeMap;

use rankwire::{Any, ErrorKind, run_local};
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
