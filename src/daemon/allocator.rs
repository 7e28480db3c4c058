//! glibc's allocator keeps freed memory for reuse: an arena's worth for each thread, and large blocks once it has seen a
//! few. A daemon would hold the sum of its threads' busiest moments for ever.

/// Call it before any other thread starts.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "only the C library has these settings")]
pub fn keep_little_spare_memory() {
    const GIVEN_BACK_FROM_BYTES: libc::c_int = 64 << 10;
    // SAFETY: the calls take plain numbers, and only change where later blocks come from.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, GIVEN_BACK_FROM_BYTES);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn keep_little_spare_memory() {}
