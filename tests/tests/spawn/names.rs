//! Published names, and joins.

use crate::start;

#[test]
fn a_name_is_found_in_its_job_and_by_other_jobs() {
    for (server, client) in [("-n 2", ""), ("", "-n 2")] {
        let service = format!("service {:x}", fastrand::u64(..));
        let server = start(server, "offer").arg(&service).start();
        server.wait_for("published");
        start(client, "seek").arg(&service).succeeds();
        server.finish().has_code(0);
        start(client, "seek").arg(&service).fails().says("has published").says("MPI_ERR_NAME");
    }
}

#[test]
fn two_programs_join_over_their_own_socket() {
    assert_eq!(start("", "join").succeeds().stdout, "joined\njoined\n");
}
