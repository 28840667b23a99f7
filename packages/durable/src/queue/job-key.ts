import { ProgrammingException } from '../../../errors/src/index.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import type { QueueSettings } from '../options/queue.options.js';
import type { StoredJob } from '../store/stored-job.js';

const MAX_KEY_LENGTH = 2_048;

/** The fields that a tool's `queue` settings give to the job for this input. */
export function keyFieldsOf(
  name: string,
  { key, concurrency, ordered }: QueueSettings,
  input: unknown,
): Pick<StoredJob, 'key' | 'limit' | 'ordered'> {
  if (!key) return { limit: concurrency };
  return { key: keyOf(name, key, input), limit: concurrency ?? 1, ordered: ordered || undefined };
}

function keyOf(name: string, find: (input: unknown) => unknown, input: unknown): string {
  const refusal = `${name} cannot be queued: its key function`;
  let key: unknown;
  try {
    key = find(input);
  } catch (cause) {
    throw new ProgrammingException(`${refusal} threw: ${cleanMessageOf(cause)}`, { cause });
  }
  if (Number.isFinite(key) || typeof key === 'bigint') return String(key);
  if (typeof key === 'string' && key !== '' && key.length <= MAX_KEY_LENGTH) return key;
  // Nobody else would hear of its rejection.
  if (key instanceof Promise) key.catch(() => undefined);
  throw new ProgrammingException(
    `${refusal} returned ${describe(key)}; it must return a number, or text of 1 to ${MAX_KEY_LENGTH} characters.`,
  );
}

function describe(key: unknown): string {
  if (typeof key === 'string') return key === '' ? 'empty text' : `${key.length} characters`;
  if (key instanceof Promise) return 'a promise';
  return key && typeof key !== 'number' ? `a value of type ${typeof key}` : String(key);
}
