#pragma once

// Whether this is a build for AddressSanitizer or ThreadSanitizer. Those have their own malloc and their own
// way to start threads, cannot run under a limit on the address space, and are about ten times as slow.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define PIROGUE_SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define PIROGUE_SANITIZED 1
#endif
#endif
#ifndef PIROGUE_SANITIZED
#define PIROGUE_SANITIZED 0
#endif
