use std::process::ExitCode;

fn main() -> ExitCode {
    // The wrapper runs before every confined command, so it skips the command line's set-up.
    if std::env::args_os().skip(1).take(2).eq(["internal", "confine"]) {
        let Err(error) = superterm::agent::confine::main(std::env::args_os().skip(3).collect());
        eprintln!("superterm: {error:#}");
        return ExitCode::FAILURE;
    }
    superterm::ssh::askpass().unwrap_or_else(superterm::cli::main)
}
