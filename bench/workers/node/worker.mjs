// The benchmark's Node.js worker: redis-semaphore. bench/README.md documents the protocol.
// Each slot is a task on the event loop.
import { readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { Mutex, Semaphore } from 'redis-semaphore';

const SPIN_THRESHOLD_US = 100;
const NEVER_NOTIFIED = new Int32Array(new SharedArrayBuffer(4));
const getTimeNs = process.hrtime.bigint;

// A single task sleeps in the kernel, as the other workers do: timers round to milliseconds.
function delayUs(job, durationUs) {
  if (durationUs < SPIN_THRESHOLD_US) {
    for (const end = getTimeNs() + BigInt(durationUs * 1000); getTimeNs() < end; );
  } else if (job.concurrency === 1) {
    Atomics.wait(NEVER_NOTIFIED, 0, 0, durationUs / 1000);
  } else {
    return sleep(durationUs / 1000);
  }
}

async function runIterations(client, job, slotIndex, deadlineNs) {
  let nameNumber = slotIndex % job.name_count;
  const nameSequence =
    job.name_sequence_prefix &&
    readFileSync(job.name_sequence_prefix + slotIndex, 'utf8').split(' ');
  let iterationCount = 0;
  const records = [];
  for (let requestedNs = getTimeNs(); requestedNs < deadlineNs; requestedNs = getTimeNs()) {
    if (nameSequence) nameNumber = Number(nameSequence[iterationCount++ % nameSequence.length]);
    const name = job.name_prefix + nameNumber;
    nameNumber += job.name_stride;
    const options = {
      acquireTimeout: Math.ceil(Number(deadlineNs - requestedNs) / 1e6) + 1,
      retryInterval: job.poll_ms || undefined,
    };
    const lock = job.permits
      ? new Semaphore(client, name, job.permits, options)
      : new Mutex(client, name, options);
    const granted = await lock.tryAcquire();
    const acquiredNs = getTimeNs();
    if (granted && job.hold_us) await delayUs(job, job.hold_us);
    records.push(requestedNs, acquiredNs, granted ? getTimeNs() : 0n, BigInt(slotIndex), 0n);
    if (!granted) break;
    await lock.release();
    if (job.think_us) await delayUs(job, job.think_us);
  }
  return Buffer.from(BigInt64Array.from(records).buffer);
}

async function runJob(job, lines) {
  const options = { enableAutoPipelining: job.concurrency > 1 };
  const client = job.cluster ? new Cluster([job.url], options) : new Redis(job.url, options);
  await client.ping();
  console.log('ready');
  const deadlineNs = BigInt((await lines.next()).value);
  const logs = await Promise.all(
    Array.from({ length: job.concurrency }, (_, i) =>
      runIterations(client, job, job.first_slot + i, deadlineNs),
    ),
  );
  await client.quit();
  writeFileSync(job.log_path, Buffer.concat(logs));
  console.log('done');
}

function parseSetting(setting) {
  const [, key, value] = setting.match(/^(\w+)=(.*)$/);
  return [key, /^\d+$/.test(value) ? Number(value) : value];
}

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
for await (const line of lines) {
  await runJob(Object.fromEntries(line.split(' ').map(parseSetting)), lines);
}
