//! What tells this machine from others.

pub fn name() -> Option<String> {
    sysinfo::System::host_name().filter(|name| !name.is_empty())
}

#[cfg(target_os = "linux")]
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

#[cfg(not(target_os = "linux"))]
pub fn boot_id() -> Option<String> {
    let output =
        std::process::Command::new("/usr/sbin/sysctl").args(["-n", "kern.bootsessionuuid"]).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|id| !id.is_empty())
}
