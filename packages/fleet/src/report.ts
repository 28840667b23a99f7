// What a process publishes: bounded, redacted and versioned.
import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { deflateRaw, inflateRaw } from 'node:zlib';
import type { ResilienceSnapshot } from '../../core/src/index.js';
import { describeError } from '../../nest/src/index.js';
import type { FleetMember } from './fleet-channel.js';

/** A reader passes over a report with another version. */
const VERSION = '1:';
const MAX_ENTRIES = 500;
const MAX_ENTRIES_IF_TRIMMED = 50;
const MAX_CAUSE_LENGTH = 300;
const MAX_TEXT_LENGTH = 64 * 1_024;
const MAX_JSON_BYTES = 1_024 * 1_024;

export type Report = Pick<FleetMember, 'host' | 'pid' | 'snapshot' | 'topics' | 'isTrimmed'>;

type Circuit = ResilienceSnapshot['circuits'][number];

export function reportOf(
  process: Pick<Report, 'host' | 'pid' | 'topics'>,
  whole: ResilienceSnapshot,
): Report {
  const isClosed = ({ state }: Circuit): number => Number(state === 'closed');
  const circuits = whole.circuits
    .filter((circuit) => circuit.key === undefined || !isClosed(circuit))
    .toSorted((a, b) => isClosed(a) - isClosed(b));
  const report = cutTo(MAX_ENTRIES, { ...process, snapshot: { ...whole, circuits }, isTrimmed: false });
  return { ...report, snapshot: { ...report.snapshot, circuits: report.snapshot.circuits.map(redact) } };
}

export async function encode(report: Report): Promise<string> {
  const trimmed = (): Report => cutTo(MAX_ENTRIES_IF_TRIMMED, { ...report, topics: {}, isTrimmed: true });
  return (await pack(report)) ?? (await pack(trimmed())) ?? '';
}

export async function decode(text: string): Promise<Report | undefined> {
  if (!text.startsWith(VERSION)) return undefined;
  try {
    const packed = Buffer.from(text.slice(VERSION.length), 'base64');
    const json = await promisify(inflateRaw)(packed, { maxOutputLength: MAX_JSON_BYTES });
    return JSON.parse(String(json)) as Report;
  } catch {
    return undefined;
  }
}

/** Gives nothing if it is too long. */
async function pack(report: Report): Promise<string | undefined> {
  const json = Buffer.from(JSON.stringify(report));
  if (json.length > MAX_JSON_BYTES) return undefined;
  const text = VERSION + (await promisify(deflateRaw)(json)).toString('base64');
  return text.length > MAX_TEXT_LENGTH ? undefined : text;
}

function cutTo(most: number, report: Report): Report {
  const lists = Object.entries(report.snapshot).filter(
    (entry): entry is [string, unknown[]] => Array.isArray(entry[1]) && entry[1].length > most,
  );
  const shortened = Object.fromEntries(lists.map(([name, list]) => [name, list.slice(0, most)]));
  return {
    ...report,
    snapshot: { ...report.snapshot, ...shortened },
    isTrimmed: report.isTrimmed || lists.length > 0,
  };
}

/** A key may name a customer. */
function redact(circuit: Circuit): Circuit {
  const { key, cause } = circuit;
  const described = cause === undefined ? undefined : describeError(cause);
  const root = described?.rootCause ?? described;
  return {
    ...circuit,
    key: key === undefined ? key : createHash('sha256').update(key).digest('base64url').slice(0, 12),
    cause: root && `${root.name}: ${root.message}`.slice(0, MAX_CAUSE_LENGTH),
  };
}
