fn main() -> std::process::ExitCode {
    superterm::cli::main()
}
