import type { Incident, Leftover } from '../records/incident.js';
import type { OutageRecord, Outcome } from '../records/outage-record.js';
import { sum } from './group-records.js';
import type { JobStates } from './open-jobs.js';

/** An incident is taken to be over when nothing has failed for this long. */
const QUIET_MS = 10_000;
const MAX_LISTED_PER_KIND = 50;

/** Adds up the records of one incident, of which the earliest is first. `jobs` is missing if the queue did not answer. */
export function summarise(records: readonly OutageRecord[], jobs: JobStates | undefined): Incident {
  const { firstAt, cause } = records[0]!;
  const address = records.find((record) => record.address)?.address;
  const dependency = records.find(({ name }) => name)?.name ?? address!;
  const lastAt = Math.max(...records.map((record) => record.lastAt));
  const requests = (outcome: Outcome): number => sum(records, (record) => record.requests[outcome]);
  return {
    id: `${dependency}@${firstAt}`,
    dependency,
    address,
    startedAt: firstAt,
    endedAt: Date.now() - lastAt > QUIET_MS ? lastAt : undefined,
    cause,
    failedRequests: requests('failed'),
    saved: { retry: requests('retry'), hold: requests('hold'), fallback: requests('fallback') },
    ...whatIsLeft(records, jobs),
  };
}

function whatIsLeft(
  records: readonly OutageRecord[],
  jobs: JobStates | undefined,
): Pick<Incident, 'left' | 'leftovers'> {
  const all = onePerJob(records.flatMap(({ leftovers }) => leftovers)).flatMap(
    (each) => presentState(each, jobs) ?? [],
  );
  const left = { waitingJob: 0, deadLetter: 0, failedCompensation: 0, unknownOutcome: 0 };
  const leftovers = all
    .toSorted((a, b) => a.at - b.at)
    .filter(({ kind }) => ++left[kind] <= MAX_LISTED_PER_KIND);
  const unlisted = (kind: Leftover['kind']): number => sum(records, (record) => record.unlisted[kind] ?? 0);
  left.failedCompensation += unlisted('failedCompensation');
  left.unknownOutcome += unlisted('unknownOutcome');
  // Unlisted jobs are taken to wait for as long as listed ones do, as far as the queue has that many.
  const backlog = Math.max(left.waitingJob, jobs?.backlog ?? Infinity);
  if (left.waitingJob > 0) left.waitingJob = Math.min(left.waitingJob + unlisted('waitingJob'), backlog);
  return { left, leftovers };
}

/** Several processes may have run one job. Its failed compensation says the most, and otherwise its first entry. */
function onePerJob(leftovers: readonly Leftover[]): Leftover[] {
  const chosen = new Map<unknown, Leftover>();
  for (const leftover of leftovers.toSorted((a, b) => a.at - b.at)) {
    const key = leftover.ticket ?? leftover;
    if (!chosen.has(key) || leftover.kind === 'failedCompensation') chosen.set(key, leftover);
  }
  return [...chosen.values()];
}

function presentState(leftover: Leftover, jobs: JobStates | undefined): Leftover | undefined {
  const { ticket, kind } = leftover;
  if (ticket === undefined || !jobs) return leftover;
  if (jobs.dead.has(ticket)) return kind === 'waitingJob' ? { ...leftover, kind: 'deadLetter' } : leftover;
  if (jobs.waiting.has(ticket)) return { ...leftover, kind: 'waitingJob' };
  return jobs.ended.has(ticket) ? undefined : leftover;
}
