// <nxlock.hpp>: a lock is released on every exit from its scope, including by an exception.
//
//     NXLOCK_URL=redis://localhost sale NAME
#include <nxlock.hpp>

#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>

using namespace std::chrono_literals;

int main(int argc, char **argv)
try {
    if (argc != 2)
        throw std::invalid_argument("usage: sale NAME");
    nxlock::client client;

    try {
        auto lock = client.acquire(argv[1], 2s);
        throw std::domain_error("the sale failed with fence " + std::to_string(lock.fence()));
    } catch (const std::domain_error &error) {
        std::cout << error.what() << '\n';
    }

    if (auto lock = client.try_acquire(argv[1])) {
        std::cout << "acquired again with fence " << lock->fence() << '\n';
        lock->release(); // unlike the destructor, throws if the lock was lost
    }
} catch (const std::exception &error) {
    std::cerr << "sale: " << error.what() << '\n';
    return 1;
}
