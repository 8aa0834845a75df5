//! Real ranks on `udp` and `ud`.

mod programs;
mod ud;
mod udp;
