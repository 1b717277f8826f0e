//! Starts the link shortener. It lives in a library so that its tests can start it too.

fn main() -> std::process::ExitCode {
    shortlink::main()
}
