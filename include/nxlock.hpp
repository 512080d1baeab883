// nxlock for C++23: a header-only layer over <nxlock.h>, whose contracts apply to each call.
// Failures are thrown as nxlock::error. Link with libnxlock.
#ifndef NXLOCK_HPP
#define NXLOCK_HPP

#if __cplusplus <= 202002L
#error "<nxlock.hpp> requires C++23 (-std=c++23); <nxlock.h> supports C++17"
#else
#include <nxlock/client.hpp>
#include <nxlock/mutex.hpp>
#endif

#endif
