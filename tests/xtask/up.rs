use anyhow::Result;
use syncline_tests::{Doris, stack::shared};

pub fn run() -> Result<()> {
    for (name, value) in shared::start_all()?.into_iter().chain(Doris::shared()?.variables()) {
        println!("export {name}={value}");
    }
    eprintln!("The servers are up. Paste those lines into the shell that runs the tests; Ctrl-C ends the servers.");
    loop {
        std::thread::park();
    }
}
