fn main() -> std::process::ExitCode {
    km_agent_dispatch::main()
}
