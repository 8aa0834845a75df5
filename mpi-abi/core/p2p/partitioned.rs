//! Partitioned sends and receives.

use rankwire_runtime::Partitioned;

use crate::abi::*;
use crate::object::comm;
use crate::object::info;
use crate::object::outgoing::Progress;
use crate::object::region::Region;
use crate::object::request::{self, Operation};

/// With the communicator, whose handler hears of errors.
struct Rounds(Partitioned, MPI_Comm);

impl Operation for Rounds {
    unsafe fn start(&self) -> Result<Progress> {
        Ok(self.0.start()?.into())
    }

    unsafe fn conclude(&self, status: *mut Status) -> Result {
        Status::report(self.0.completion(), status);
        Ok(())
    }
}

unsafe fn init(
    (buf, partitions, count, datatype): (*mut u8, c_int, Number, MPI_Datatype),
    (rank, tag, is_send): (c_int, c_int, bool),
    (handle, info): (MPI_Comm, MPI_Info),
    request: Pointer<MPI_Request>,
) -> Result {
    let (comm, request, _) = (comm::communicating(handle)?, request.check()?, info::hints(info)?);
    if partitions <= 0 {
        bail!(MPI_ERR_ARG, "partitions is {partitions}, but must be positive");
    } else if !is_send && rank == MPI_ANY_SOURCE {
        bail!(MPI_ERR_RANK, "source cannot be MPI_ANY_SOURCE");
    }
    comm.check_dest(rank, tag, "tag")?;
    let total = Number { value: (count.count()? as i64).saturating_mul(partitions.into()), ..count };
    let rounds = comm.partitioned(
        (rank, tag, is_send),
        Region::new(buf, total, datatype)?.buffer(),
        partitions as u32,
    )?;
    request.set(request::persistent(Rounds(rounds, handle), handle)?)
}

macro_rules! inits {
    ($($name:ident $is_send:literal,)*) => {$(
        pub unsafe fn $name(
            buf: *mut u8, partitions: c_int, count: Number, datatype: MPI_Datatype, rank: c_int, tag: c_int,
            comm: MPI_Comm, info: MPI_Info, request: Pointer<MPI_Request>,
        ) -> Result {
            init((buf, partitions, count, datatype), (rank, tag, $is_send), (comm, info), request)
        }
    )*};
}
inits! {
    psend_init true,
    precv_init false,
}

/// Runs `work` on a partitioned request, whose communicator hears of an error.
unsafe fn on(request: MPI_Request, work: impl FnOnce(&Partitioned) -> Result) -> Result {
    let Some(Rounds(rounds, comm)) = request::operation(request)? else {
        bail!(MPI_ERR_REQUEST, "the request is not a partitioned one");
    };
    work(rounds).map_err(|error| error.on(*comm))
}

fn index(partition: c_int) -> Result<usize> {
    Number::new(partition, "the partition").size()
}

pub unsafe fn pready(partition: c_int, request: MPI_Request) -> Result {
    pready_range(partition, partition, request)
}

pub unsafe fn pready_range(low: c_int, high: c_int, request: MPI_Request) -> Result {
    on(request, |rounds| {
        if low > high {
            bail!(MPI_ERR_ARG, "partition_low is {low}, and so above partition_high, which is {high}");
        }
        Ok(rounds.ready(index(low)?..index(high)? + 1)?)
    })
}

pub unsafe fn pready_list(length: c_int, partitions: Pointer<c_int>, request: MPI_Request) -> Result {
    on(request, |rounds| {
        let partitions = partitions.slice(Number::new(length, "length").count()?)?;
        partitions
            .iter()
            .try_for_each(|&partition| Ok(rounds.ready(index(partition)?..index(partition)? + 1)?))
    })
}

pub unsafe fn parrived(request: MPI_Request, partition: c_int, flag: Pointer<c_int>) -> Result {
    if request == MPI_REQUEST_NULL {
        return flag.set(1);
    }
    on(request, |rounds| flag.check()?.set(rounds.has_arrived(index(partition)?)?.into()))
}
