import { types } from 'node:util';
import type { StepName } from '../record/hazard.js';
import { type Contents, contentsOf, type Key } from './data-contents.js';
import { countWrites, streamIn, type WriteCount } from './given-streams.js';
import { isIterator, isSpent } from './spent-stream.js';

/** Fields and items, in all the arguments of one call. */
const MAX_VALUES = 2_000_000;
const BYTES_PER_VALUE = 128;
const MAX_PATH_LENGTH = 8;

const REASONS = {
  argument: 'arguments-changed',
  unchecked: 'arguments-changed',
  output: 'write-begun',
  input: 'stream-read',
} as const;

/** Why a second run would not begin as the first did. */
export interface Change extends StepName {
  readonly kind: 'argument' | 'unchecked' | 'output' | 'input';
  readonly reason: (typeof REASONS)[Change['kind']];
}

/** An object that the arguments lead to, as it was when the call began. */
interface Entry {
  readonly object: object;
  readonly parent: Entry | undefined;
  /** Its place among its parent's values, or among the arguments. */
  readonly index: number;
  contents?: Contents | undefined;
  /** It is no data, and had not been read, if it is a stream. */
  wasUnread?: boolean;
  stream?: { readonly count: WriteCount; readonly writesBefore: number } | undefined;
}

/** One shallow copy of each object of data in a call's arguments. Taking it and comparing it are both linear. */
export class ArgumentsSnapshot {
  private readonly entries: Entry[] = [];
  private readonly unchecked: Change | undefined;

  constructor(args: readonly unknown[]) {
    const met = new Set<object>();
    const meet = (values: readonly unknown[], parent: Entry | undefined): void =>
      values.forEach((object, index) => {
        if (typeof object !== 'object' || object === null || met.has(object)) return;
        met.add(object);
        this.entries.push({ object, parent, index });
      });
    meet(args, undefined);
    let room = MAX_VALUES;
    // The list grows while it is read.
    for (const entry of this.entries) {
      room -= fill(entry, room);
      if (room < 0) {
        this.unchecked = changeOf('unchecked', entry);
        this.entries = [];
        return;
      }
      if (entry.contents) meet(entry.contents.values, entry);
    }
  }

  get change(): Change | undefined {
    for (const entry of this.entries) {
      const { contents, stream, object } = entry;
      if (stream && stream.count.writes > stream.writesBefore) return changeOf('output', entry);
      if (isIterator(object) || (entry.wasUnread && isSpent(object))) return changeOf('input', entry);
      const difference = contents && differenceOf(contents, object);
      if (difference) return changeOf('argument', entry, difference.key);
    }
    return this.unchecked;
  }
}

/** Returns how many values the entry takes. An object that cannot be read, such as a revoked proxy, is no data. */
function fill(entry: Entry, room: number): number {
  const { object } = entry;
  try {
    const size = sizeOf(object);
    if (size > room) return size;
    const stream = streamIn(object);
    const count = stream && countWrites(stream);
    entry.stream = count && { count, writesBefore: count.writes };
    entry.contents = stream ? undefined : contentsOf(object);
    entry.wasUnread = !entry.contents && !isSpent(object);
    return Math.max(size, entry.contents?.values.length ?? 0);
  } catch {
    return 0;
  }
}

/** As far as it is known before anything is copied. */
function sizeOf(object: object): number {
  if (Array.isArray(object)) return object.length;
  const isBytes = ArrayBuffer.isView(object) || ('byteLength' in object && types.isAnyArrayBuffer(object));
  return isBytes ? object.byteLength / BYTES_PER_VALUE : 0;
}

function differenceOf(before: Contents, object: object): { readonly key?: Key | undefined } | undefined {
  const entry: Entry = { object, parent: undefined, index: 0 };
  fill(entry, MAX_VALUES);
  const after = entry.contents;
  if (!after) return {};
  const length = Math.max(before.values.length, after.values.length);
  for (let index = 0; index < length; index++) {
    const key = before.keys?.[index];
    if (key !== after.keys?.[index] || !Object.is(before.values[index], after.values[index]))
      return { key: key ?? after.keys?.[index] };
  }
  return before.values.length === after.values.length ? undefined : {};
}

function changeOf(kind: Change['kind'], entry: Entry, key?: Key): Change {
  const path = key === undefined ? [] : [key];
  let each = entry;
  for (; each.parent; each = each.parent)
    path.push(each.parent.contents?.keys?.[each.index] ?? `${each.index}`);
  return {
    kind,
    reason: REASONS[kind],
    seen: `argument ${each.index + 1}`,
    target:
      kind === 'unchecked' ? undefined : path.slice(-MAX_PATH_LENGTH).toReversed().map(String).join('.'),
  };
}
