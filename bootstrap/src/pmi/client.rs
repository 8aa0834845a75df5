//! The rank's side of PMI-1.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Mutex, PoisonError};

use serde::{Serialize, de::DeserializeOwned};

use super::wire::{Line, MAX_LINE, STORE_NAME, assemble, chunk_key, pairs};
use crate::environment::Socket;
use crate::error::Error;

#[derive(Debug)]
pub(crate) struct Client {
    socket: Socket,
    /// Locked from a request until its reply.
    replies: Mutex<BufReader<Socket>>,
    store: String,
}

impl Client {
    pub(crate) fn open(socket: Socket) -> Result<Self, Error> {
        let replies = Mutex::new(BufReader::with_capacity(1024, socket));
        let mut client = Self { socket, replies, store: String::new() };
        client.call("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        client.store = field(&client.call("get_my_kvsname", "my_kvsname")?, "kvsname")?.to_owned();
        Ok(client)
    }

    /// Begins anew on the same socket, after a finalize.
    pub(crate) fn reopen(&self) -> Result<Self, Error> {
        Self::open(self.socket)
    }

    pub(crate) fn is_rankwire(&self) -> bool {
        self.store == STORE_NAME
    }

    /// The index of this rank's program in the job. Slurm answers -1, for "none".
    pub(crate) fn appnum(&self) -> Result<u32, Error> {
        Ok(field(&self.call("get_appnum", "appnum")?, "appnum")?.parse().unwrap_or(0))
    }

    /// How many processes the job has room for. Hydra answers -1, for "unknown".
    pub(crate) fn universe_size(&self) -> Result<u32, Error> {
        Ok(field(&self.call("get_universe_size", "universe_size")?, "size")?.parse().unwrap_or(0))
    }

    pub(crate) fn put(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        for (key, value) in pairs(key, value) {
            self.call(&format!("put kvsname={} key={key} value={value}", self.store), "put_result")?;
        }
        Ok(())
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T, Error> {
        assemble(key, |chunk| self.get_chunk(chunk))
    }

    /// Asks for all at once, which only `rankwire run` is known to allow.
    pub(crate) fn get_all<T: DeserializeOwned>(&self, keys: &[String]) -> Result<Vec<T>, Error> {
        let requests: Vec<_> = keys.iter().map(|key| self.request_for(&chunk_key(key, 0))).collect();
        let mut replies = self.replies.lock().unwrap_or_else(PoisonError::into_inner);
        self.send(&requests.join("\ncmd="))?;
        // Every reply is read, whatever became of the one before.
        let firsts: Vec<_> =
            requests.iter().map(|request| reply_to(request, "get_result", &mut replies)).collect();
        drop(replies);
        let value = |(key, first): (&String, Result<String, Error>)| {
            let mut first = Some(field(&first?, "value")?.to_owned());
            assemble(key, |chunk| first.take().map_or_else(|| self.get_chunk(chunk), Ok))
        };
        keys.iter().zip(firsts).map(value).collect()
    }

    fn get_chunk(&self, key: &str) -> Result<String, Error> {
        field(&self.call(&self.request_for(key), "get_result")?, "value").map(str::to_owned)
    }

    fn request_for(&self, key: &str) -> String {
        format!("get kvsname={} key={key}", self.store)
    }

    pub(crate) fn barrier(&self) -> Result<(), Error> {
        self.call("barrier_in", "barrier_out").map(drop)
    }

    pub(crate) fn finalize(&self) -> Result<(), Error> {
        self.call("finalize", "finalize_ack").map(drop)
    }

    /// Takes no lock, as another thread may be waiting in a barrier.
    pub(crate) fn abort(&self, code: i32) -> Result<(), Error> {
        self.send(&format!("abort exitcode={code}"))
    }

    fn send(&self, request: &str) -> Result<(), Error> {
        Ok((&self.socket).write_all(format!("cmd={request}\n").as_bytes())?)
    }

    fn call(&self, request: &str, expected: &str) -> Result<String, Error> {
        let mut replies = self.replies.lock().unwrap_or_else(PoisonError::into_inner);
        self.send(request)?;
        reply_to(request, expected, &mut replies)
    }
}

fn reply_to(request: &str, expected: &str, replies: &mut BufReader<Socket>) -> Result<String, Error> {
    let mut reply = String::new();
    if replies.by_ref().take(MAX_LINE as u64).read_line(&mut reply)? == 0 {
        return Err(Error::LauncherGone);
    }
    let line = Line(&reply);
    if !reply.ends_with('\n')
        || line.get("cmd") != Some(expected)
        || line.get("rc").is_some_and(|rc| rc != "0")
    {
        // A value may be the job's secret.
        let request = request.split(" value=").next().unwrap_or(request);
        return Err(Error::Protocol(format!("it answered `{request}` with {:?}", reply.trim_end())));
    }
    Ok(reply)
}

fn field<'a>(reply: &'a str, key: &str) -> Result<&'a str, Error> {
    Line(reply)
        .get(key)
        .ok_or_else(|| Error::Protocol(format!("its reply {:?} has no {key}", reply.trim_end())))
}
