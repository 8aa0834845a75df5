//! Programs that hang, crash, or only look as if they hung: `scenario NAME [ARG]`.
//!
//! They are no closures in the tests, because a test's process has a second thread, which rules out
//! a proof. With `--local N` first, the ranks are threads of this process.

mod crashes;
mod hangs;
mod legal;
mod seeded;

use rankwire::{Result, World};

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    match &words[..] {
        [flag, size, words @ ..] if flag == "--local" => {
            if let Err(error) = rankwire::run_local(size.parse().unwrap(), |world| play(world, words)) {
                eprintln!("{error}");
                std::process::exit(1);
            }
            Ok(())
        }
        words => {
            let world = rankwire::init()?;
            play(&world, words)?;
            world.finalize()
        }
    }
}

fn play(world: &World, words: &[String]) -> Result<()> {
    let number = words.get(1).map_or(0, |word| word.parse().unwrap());
    match words[0].as_str() {
        "seeded" => seeded::play(world, number as u64),
        name => hangs::play(world, name, number)
            .or_else(|| legal::play(world, name))
            .or_else(|| crashes::play(world, name))
            .expect("a scenario's name"),
    }
}

/// Pauses rank 0 until its input has a line, or ends.
fn await_input() {
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
