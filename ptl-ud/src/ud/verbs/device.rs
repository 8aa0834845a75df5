//! An open RDMA device.

use std::ffi::CStr;
use std::mem::{offset_of, zeroed};
use std::ptr::null;

use super::sys::*;
use rankwire_connect::adapter;
use rankwire_ptl::Error;

use super::handle::{Handle, check};
use crate::ud::clock::DeviceClock;

/// A device's name, and the device or why it cannot be opened.
type Opened = (String, Result<Device, Error>);

pub(super) struct Device {
    pub name: String,
    pub is_software: bool,
    pub port_count: u8,
    /// The most entries of a work queue, when two of them share a completion queue.
    pub max_depth: usize,
    pub context: Handle<ibv_context>,
}

impl Device {
    /// Opens the device named `only`, or every device if that is empty.
    pub fn open_all(only: &str) -> Result<Vec<Opened>, Error> {
        load()?;
        let (mut count, mut names, mut opened) = (0, Vec::new(), Vec::new());
        // SAFETY: the list has `count` devices, each with a name, until it is freed. Those that were
        // opened outlive it.
        unsafe {
            let list = ibv_get_device_list(&mut count);
            if !list.is_null() {
                for &device in std::slice::from_raw_parts(list, count as usize) {
                    let name = CStr::from_ptr(ibv_get_device_name(device)).to_string_lossy().into_owned();
                    if only.is_empty() || only == name {
                        opened.push((name.clone(), Self::open(device, &name)));
                    }
                    names.push(name);
                }
                ibv_free_device_list(list);
            }
        }
        if !opened.is_empty() {
            return Ok(opened);
        }
        let wanted = if only.is_empty() { String::new() } else { format!(" named {only:?}") };
        Err(Error::new(if names.is_empty() {
            format!("there is no RDMA device{wanted}; `ibv_devices` lists none until a driver is loaded")
        } else {
            format!("there is no RDMA device{wanted}; set ud.device to one of {}", names.join(", "))
        }))
    }

    /// # Safety
    /// `device` is in a list that has not been freed.
    unsafe fn open(device: *mut ibv_device, name: &str) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the device, and the attributes are plain numbers.
        let (context, attributes) = unsafe {
            if (*device).transport_type != ibv_transport_type::IBV_TRANSPORT_IB {
                return Err(Error::new("it is neither InfiniBand nor RoCE; try --ptl fabric"));
            }
            let context = Handle::new(ibv_open_device(device), ibv_close_device)
                .map_err(|cause| Error::during("cannot open it through /dev/infiniband", cause))?;
            let mut attributes: ibv_device_attr = zeroed();
            check(ibv_query_device(context.as_ptr(), &mut attributes))
                .map_err(|cause| Error::during("cannot query it", cause))?;
            (context, attributes)
        };
        Ok(Self {
            name: name.to_owned(),
            is_software: adapter::is_software(name),
            port_count: attributes.phys_port_cnt,
            max_depth: attributes.max_qp_wr.min(attributes.max_cqe / 2).max(1) as usize,
            context,
        })
    }

    /// The table of extended verbs, which lies before the context.
    pub fn extended(&self) -> Option<&verbs_context> {
        let context = self.context.as_ptr();
        // SAFETY: the marker says that the context is the end of a `verbs_context`, and `sz`, which
        // comes just before it, says how much of the table the library has.
        unsafe {
            if (*context).abi_compat as usize != usize::MAX {
                return None;
            }
            let table = context.wrapping_byte_sub(offset_of!(verbs_context, context)).cast::<verbs_context>();
            ((*table).sz >= size_of::<verbs_context>()).then(|| &*table)
        }
    }

    /// The clock that stamps the device's completions, if it has one.
    pub fn clock(&self) -> Option<DeviceClock> {
        let query = self.extended()?.query_device_ex?;
        // SAFETY: the attributes are plain numbers, and the call is told their size.
        let attributes = unsafe {
            let mut attributes: ibv_device_attr_ex = zeroed();
            check(query(self.context.as_ptr(), null(), &mut attributes, size_of_val(&attributes))).ok()?;
            attributes
        };
        DeviceClock::new(attributes.hca_core_clock, attributes.completion_timestamp_mask)
    }
}
