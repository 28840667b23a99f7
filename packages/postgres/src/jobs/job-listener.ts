import { setTimeout as sleep } from 'node:timers/promises';
import { read } from '../../../platform/src/internal.js';
import { OwnConnection } from '../connection/own-connection.js';
import type { JobConnection } from './job-connection.js';

const RECONNECT_AFTER_MS = 2_000;
const PING_EVERY_MS = 30_000;

/** Listens for other processes' new jobs until the signal aborts. That is only a hint, so no failure here is reported. */
export async function listenForJobs(connection: JobConnection, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const isPooled = await listenUntilLost(connection, signal).catch(() => false);
    if (isPooled) return;
    await sleep(RECONNECT_AFTER_MS, undefined, { signal, ref: false }).catch(() => undefined);
  }
}

/** Returns true if the connection leads to a pooler, which would leave our LISTEN on a session of somebody else's. */
async function listenUntilLost(jobs: JobConnection, stopped: AbortSignal): Promise<boolean> {
  const client = jobs.database.createClient();
  const lost = new AbortController();
  const end = (): void => {
    lost.abort();
    // A frozen server would never answer the goodbye.
    void client.end().catch(() => undefined);
    client.connection.stream.destroy();
  };
  stopped.addEventListener('abort', end);
  try {
    client.on('error', end).on('notification', () => jobs.wakeConsumers());
    await client.connect();
    const connection = new OwnConnection(client);
    connection.unref();
    const [session] = await connection.send<{ pid: number }>('select pg_backend_pid() as pid');
    if (session?.pid !== read(client, 'processID')) return true;

    await connection.send(`listen ${jobs.channel}`);
    // Jobs may have come while nobody listened.
    jobs.wakeConsumers();
    for (;;) {
      await sleep(PING_EVERY_MS, undefined, { signal: lost.signal, ref: false });
      await connection.checkSettings(jobs.database.server);
    }
  } finally {
    stopped.removeEventListener('abort', end);
    end();
  }
}
