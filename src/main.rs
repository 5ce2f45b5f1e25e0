//! The `cufault` command.

fn main() -> std::process::ExitCode {
    cufault::main()
}
