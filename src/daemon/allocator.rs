//! glibc's allocator keeps freed memory for reuse, so a daemon would hold the sum of its threads' busiest moments for
//! ever. With another C library these functions do nothing.

#![cfg_attr(
    all(target_os = "linux", target_env = "gnu"),
    expect(unsafe_code, reason = "only C has these calls")
)]

/// One arena for all threads, and large blocks straight from the system. Call it before other threads start.
pub fn configure() {
    // SAFETY: the calls take plain numbers, and only change where later blocks come from.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 64 << 10);
    }
}

/// Such as that of all rows, after an upgrade or a backup.
pub fn give_back_free_memory() {
    // SAFETY: it touches no block that is in use.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}
