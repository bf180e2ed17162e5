#pragma once

// Compiles a function whose loops the compiler can vectorise once for each level of x86-64, and
// chooses when the program is loaded. That is too early for ThreadSanitizer.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define CF_FOR_EACH_PROCESSOR [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define CF_FOR_EACH_PROCESSOR
#endif
