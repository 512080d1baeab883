"""Tests nxlock together with other lock clients. Start it with scripts/interop."""

import argparse
import sys
import unittest

import measure
import test_redisson as redisson
import test_string as string

PEERS = {
    "redsync": [string.Redsync, string.RedsyncQuorum],
    "redis-py": [string.RedisPy],
    "redlock": [string.Redlock, string.RedlockQuorum],
    "jedis": [string.Jedis],
    "recipes": [string.CounterRecipe, string.TimestampRecipe],
    "redisson": [redisson.Redisson, redisson.RedissonCluster, redisson.RedissonUnsharded],
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/interop", description=__doc__.partition(".")[0])
    parser.add_argument("peers", nargs="*", metavar="PEER", help=f"only these: {', '.join(PEERS)}")
    parser.add_argument("-k", metavar="TEXT", default="", help="only tests with this in their name")
    parser.add_argument("--measure", action="store_true", help="measure handoff latency instead")
    options = parser.parse_args()
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"unknown peer {unknown.pop()!r}: expected one of {', '.join(PEERS)}")
    if options.measure:
        return measure.main()

    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{options.k}*"]
    cases = [case for peer in options.peers or PEERS for case in PEERS[peer]]
    suite = unittest.TestSuite(map(loader.loadTestsFromTestCase, cases))
    result = unittest.TextTestRunner(sys.stdout, verbosity=2).run(suite)
    failure_count = len({test.id() for test, _ in result.failures + result.errors})
    print(f"{result.testsRun - failure_count} passed, {failure_count} failed")
    return 1 if failure_count or not result.testsRun else 0


sys.exit(main())
