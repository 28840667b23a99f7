import { StoreTimeout } from '../../../platform/src/internal.js';
import type { Database } from './database.js';

const TIMEOUT_MS = 2_000;

/** Why this server may lose what it has committed. Unlike `synchronous_commit`, a client cannot turn `fsync` on. */
export async function whyItForgets(database: Database): Promise<string | undefined> {
  const [settings] = await new StoreTimeout(TIMEOUT_MS).run(
    () => database.query<{ fsync: string }>('show fsync', [], { isRepeatable: true }),
    () => new Error(`${database.server} did not answer, so it is not known whether it keeps its writes`),
  );
  return settings?.fsync === 'off'
    ? `${database.server} has fsync off, so a crash of its machine would lose work or run it twice; set fsync = on`
    : undefined;
}
