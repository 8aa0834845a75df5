//! The making of a UD queue pair with its pools, within the limit on locked memory.

use std::io;
use std::mem::zeroed;

use super::sys::*;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use rankwire_ptl::{Error, Values};

use super::completions::CompletionQueue;
use super::handle::{Handle, check};
use super::pool::Pool;
use super::port::Port;

/// Every receive starts with room for a global route header, whether the packet had one or not.
pub(super) const GRH_LEN: usize = 40;
/// Every queue pair of ours has this key. Keys with the top bit set are privileged.
pub(super) const QUEUE_KEY: u32 = 0x726b_7772;
const MIN_DEPTH: usize = 16;

/// A queue pair that is ready to send, and all that it was made from.
pub(super) struct Queues {
    pub pair: Handle<ibv_qp>,
    pub completions: CompletionQueue,
    pub receive_pool: Pool,
    pub send_pool: Pool,
    pub rx_depth: usize,
    pub tx_depth: usize,
    pub max_inline: usize,
}

impl Queues {
    /// Halves the depths until the kernel agrees to lock the pools.
    pub fn new(port: &Port, domain: &Handle<ibv_pd>, values: &Values) -> Result<Self, Error> {
        let mut depths = ["rx_depth", "tx_depth"].map(|name| values.number(name).min(port.device.max_depth));
        loop {
            let cause = match Self::with_depths(port, domain, depths, values.flag("timestamps")) {
                Ok(queues) => return Ok(queues),
                Err(cause) => cause,
            };
            if !matches!(cause.raw_os_error(), Some(libc::ENOMEM | libc::EPERM)) {
                return Err(Error::during("cannot make a UD queue pair", cause));
            }
            if depths.iter().all(|depth| *depth <= MIN_DEPTH) {
                return Err(too_little_memory(MIN_DEPTH * (receive_slot(port) + port.mtu), &cause));
            }
            depths = depths.map(|depth| (depth / 2).max(MIN_DEPTH));
        }
    }

    fn with_depths(
        port: &Port,
        domain: &Handle<ibv_pd>,
        [rx_depth, tx_depth]: [usize; 2],
        stamped: bool,
    ) -> io::Result<Self> {
        let receive_pool = Pool::new(domain, rx_depth, receive_slot(port))?;
        let send_pool = Pool::new(domain, tx_depth, port.mtu)?;
        let completions = CompletionQueue::new(&port.device, rx_depth + tx_depth, stamped)?;
        // No query gives the limit on inline data.
        let create = |max_inline_data| {
            // SAFETY: zero is each attribute's default, and the domain and the queue outlive the pair.
            unsafe {
                let mut attributes: ibv_qp_init_attr = zeroed();
                (attributes.send_cq, attributes.recv_cq) = (completions.as_ptr(), completions.as_ptr());
                attributes.qp_type = ibv_qp_type::IBV_QPT_UD;
                attributes.cap = ibv_qp_cap {
                    max_send_wr: tx_depth as u32,
                    max_recv_wr: rx_depth as u32,
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    max_inline_data,
                };
                let pair = Handle::new(ibv_create_qp(domain.as_ptr(), &mut attributes), ibv_destroy_qp)?;
                io::Result::Ok((pair, max_inline_data as usize))
            }
        };
        let (pair, max_inline) = create(188).or_else(|_| create(60)).or_else(|_| create(0))?;
        start(&pair, port)?;
        Ok(Self { pair, completions, receive_pool, send_pool, rx_depth, tx_depth, max_inline })
    }
}

fn receive_slot(port: &Port) -> usize {
    (GRH_LEN + port.mtu).next_multiple_of(64)
}

fn start(pair: &Handle<ibv_qp>, port: &Port) -> io::Result<()> {
    use ibv_qp_attr_mask as mask;
    let identity = mask::IBV_QP_PKEY_INDEX | mask::IBV_QP_PORT | mask::IBV_QP_QKEY;
    for (state, fields) in [
        (ibv_qp_state::IBV_QPS_INIT, mask::IBV_QP_STATE | identity),
        (ibv_qp_state::IBV_QPS_RTR, mask::IBV_QP_STATE),
        (ibv_qp_state::IBV_QPS_RTS, mask::IBV_QP_STATE | mask::IBV_QP_SQ_PSN),
    ] {
        // SAFETY: the attributes are plain numbers, and the pair is open.
        unsafe {
            let mut attributes: ibv_qp_attr = zeroed();
            (attributes.qp_state, attributes.port_num, attributes.qkey) = (state, port.number, QUEUE_KEY);
            attributes.pkey_index = port.pkey_index;
            check(ibv_modify_qp(pair.as_ptr(), &mut attributes, fields as _))?;
        }
    }
    Ok(())
}

fn too_little_memory(needed: usize, cause: &io::Error) -> Error {
    let allowed = match getrlimit(Resource::RLIMIT_MEMLOCK) {
        Ok((limit, _)) if limit != RLIM_INFINITY => format!("{} KiB", limit >> 10),
        _ => "any amount".to_owned(),
    };
    Error::new(format!(
        "cannot lock memory for the smallest pools: they need {} KiB and the device's queues some more, \
         and the memlock limit allows {allowed}; raise it with `ulimit -l` ({cause})",
        needed.div_ceil(1024)
    ))
}
