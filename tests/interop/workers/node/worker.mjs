// node redlock, on one server or a quorum. ../../harness.py documents the protocol.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import Redlock, { ExecutionError } from 'redlock';

const hosts = process.argv[2].split('://')[1].split(',');
const redlock = new Redlock(hosts.map((host) => new Redis(`redis://${host}`)));
let lock;

// Redlock's built-in retries keep the servers won in a split vote, which blocks every client.
// A failed call releases them, so this retries outside the call, with Redlock's default delays.
async function acquire(name, waitMs, leaseMs) {
  const { retryDelay, retryJitter } = redlock.settings;
  for (const deadlineMs = Date.now() + waitMs; ; ) {
    try {
      return await redlock.acquire([name], leaseMs, { retryCount: 0 });
    } catch (error) {
      if (Date.now() >= deadlineMs) throw error;
    }
    await sleep(retryDelay + (2 * Math.random() - 1) * retryJitter);
  }
}

async function executeCommand(command, _kind, name, waitMs, leaseMs) {
  if (command === 'release') {
    await lock.release();
  } else {
    lock = await acquire(name, Number(waitMs), Number(leaseMs));
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    await executeCommand(...line.split(' '));
    console.log('ok');
  } catch (error) {
    if (!(error instanceof ExecutionError)) throw error;
    console.log(line === 'release' ? 'lost' : 'busy');
  }
}
