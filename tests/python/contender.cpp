// Acquires argv[1], and prints its fence.
#include <nxlock.hpp>

#include <cstdlib>
#include <iostream>

int main(int argc, char **argv)
try {
    const char *url = std::getenv("NXLOCK_URL");
    if (argc != 2 || !url)
        throw std::invalid_argument{"usage: NXLOCK_URL=URL contender_cpp NAME"};
    nxlock::client client{url};
    auto lock = client.acquire(argv[1], std::chrono::minutes{5});
    std::cout << lock.fence() << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
