use rankwire::Builder;
use rankwire::ptl::{Clock, Direction};

#[test]
fn a_program_reads_the_times_of_its_own_messages() {
    let stamped = Builder::new().transports("udp").set("udp.timestamps", true);
    let stamps = stamped.run_local(2, |world| {
        world.barrier()?;
        if world.rank() == 0 {
            world.ssend(1, 5, &1_u8)?;
        } else {
            world.recv(0, 5, &mut 0_u8)?;
        }
        world.barrier()?;
        Ok(world.take_timestamps())
    });
    let stamps = stamps.unwrap();
    let ([sent], [received]) = (&stamps[0][..], &stamps[1][..]) else { panic!("{stamps:?}") };
    assert_eq!(
        (sent.peer, sent.tag, sent.direction, sent.clock),
        (Some(1), 5, Direction::Sent, Clock::Software)
    );
    assert_eq!((received.peer, received.tag, received.direction), (Some(0), 5, Direction::Received));
}
