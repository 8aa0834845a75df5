//! `--output-filename`: a file for each stream of each rank, where Open MPI 4 puts it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::protocol::Stream;

pub struct Files {
    folder: PathBuf,
    digits: usize,
    /// How many ranks have their files.
    ranks: u32,
    /// Whether the output also goes to the launcher's own streams.
    pub copy: bool,
}

impl Files {
    /// `option` is `DIR`, or `DIR:` and a list of `nocopy` and `nojobid`.
    pub fn create(option: &Path, size: u32) -> Result<Self, String> {
        let is_known = |word: &str| ["nocopy", "nojobid"].contains(&word);
        let parts = option.to_str().and_then(|text| text.rsplit_once(':'));
        let parts = parts.map(|(folder, words)| (Path::new(folder), words.to_ascii_lowercase()));
        let (folder, words) =
            parts.filter(|(_, words)| words.split(',').all(is_known)).unwrap_or((option, String::new()));
        let folder = if words.contains("nojobid") { folder.into() } else { folder.join("1") };
        let mut files =
            Self { folder, digits: size.to_string().len(), ranks: 0, copy: !words.contains("nocopy") };
        files.grow(size).map(|()| files)
    }

    fn path(&self, rank: u32, stream: Stream) -> PathBuf {
        let name = if stream == Stream::Stdout { "stdout" } else { "stderr" };
        self.folder.join(format!("rank.{rank:0digits$}/{name}", digits = self.digits))
    }

    fn grow(&mut self, size: u32) -> Result<(), String> {
        for rank in self.ranks..size {
            for path in [Stream::Stdout, Stream::Stderr].map(|stream| self.path(rank, stream)) {
                let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
                folder.and_then(|()| File::create(&path)).map_err(|error| failed(&path, &error))?;
            }
            self.ranks += 1;
        }
        Ok(())
    }

    /// No file stays open, as a large job has more of them than a process may hold.
    pub fn append(&mut self, rank: u32, stream: Stream, bytes: &[u8]) -> Result<(), String> {
        self.grow(rank + 1)?;
        let path = self.path(rank, stream);
        let file = File::options().append(true).open(&path);
        file.and_then(|mut file| file.write_all(bytes)).map_err(|error| failed(&path, &error))
    }
}

fn failed(path: &Path, error: &io::Error) -> String {
    format!("--output-filename: cannot write {path:?}: {error}")
}
