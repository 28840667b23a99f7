// Works out whose note a use of `runOnce` is, and which uses belong to one run.
import { randomBytes } from 'node:crypto';
import type { Attempt, Call, NoteOwner, RequestContext } from '../../../core/src/internal.js';

/**
 * Where code runs: the id of its owner's run, and then those of each call and its attempt, from the outermost in.
 * Ids are random, since a path is stored with its note.
 */
export type RunPath = readonly string[];

export interface NoteUse {
  readonly owner: NoteOwner;
  /** The enclosing calls that have a key of the app's, which stands for the same work whoever makes the call. */
  readonly keyedCalls: readonly NoteOwner[];
  /** Lives as long as this run of the owner does in this process. */
  readonly run: object;
  /** The innermost guarded method, or nothing outside one. */
  readonly method: string;
  readonly path: RunPath;
  /** The attempt of the outermost guarded call, or nothing outside one. */
  readonly outermost: Attempt | undefined;
}

/** The name of an `execute` whose options are written at the call. It follows from a line number, which a deploy moves. */
const UNNAMED_FUNCTION = /^execute#/;

const ids = new WeakMap<object, string>();
const keyedIds = new WeakMap<Call, string | undefined>();

function idOf(subject: object): string {
  if (!ids.has(subject)) ids.set(subject, randomBytes(12).toString('base64url'));
  return ids.get(subject)!;
}

const lastingNameOf = ({ operation: { name } }: Call): string => (UNNAMED_FUNCTION.test(name) ? '' : name);

/** Gives nothing in a message that has no key, since a second delivery could not be recognised. */
export function noteUseIn(
  request: RequestContext | undefined,
  attempt: Attempt | undefined,
): NoteUse | undefined {
  const found = findOwner(request, attempt?.call.outermost);
  if (!found) return undefined;
  const { owner, run } = found;

  const attempts: Attempt[] = [];
  for (let each = attempt; each; each = each.call === each.call.outermost ? undefined : each.call.caller)
    attempts.push(each);
  const method = attempts.map(({ call }) => lastingNameOf(call)).find(Boolean) ?? '';
  const steps = attempts.toReversed().flatMap((each) => [idOf(each.call), idOf(each)]);
  // Each try of a deferred call counts as one more attempt of the call that was deferred.
  const path = owner.deferredAt ? [...owner.deferredAt, ...steps.slice(1)] : [idOf(run), ...steps];
  const keyed = new Set(attempts.toReversed().flatMap(({ call }) => keyedIdOf(call) ?? []));
  keyed.delete(owner.id);
  return {
    owner,
    keyedCalls: [...keyed].map((id) => ({ id })),
    run,
    method,
    path,
    outermost: attempts.at(-1),
  };
}

export function handOver(call: Call): Pick<NoteOwner, 'id' | 'deferredAt'> | undefined {
  const use = noteUseIn(call.request, call.root);
  return use && { id: use.owner.id, deferredAt: use.path.slice(0, -1) };
}

/** False if one is a repeat of the other: their paths part at a run of the owner, or at an attempt of one call. */
export function isSameRun(first: RunPath, second: RunPath): boolean {
  const partAt = first.findIndex((id, index) => id !== second[index]);
  return partAt === -1 || partAt >= second.length || partAt % 2 === 1;
}

function findOwner(
  request: RequestContext | undefined,
  outermost: Call | undefined,
): Pick<NoteUse, 'owner' | 'run'> | undefined {
  const step = outermost?.options?.noteOwner;
  if (step) return { owner: step, run: outermost };
  if (request?.noteOwner) return { owner: request.noteOwner, run: request };
  const message = request?.message;
  if (message) return message.id ? { owner: { id: `message ${message.id}` }, run: request } : undefined;
  if (outermost) return { owner: { id: keyedIdOf(outermost) ?? idOf(outermost) }, run: outermost };
  // Nothing of ours repeats this code, so its note is its own.
  const run = {};
  return { owner: { id: idOf(run) }, run };
}

/** The key is read once, since an attempt may change the arguments that it follows from. */
function keyedIdOf(call: Call): string | undefined {
  if (!keyedIds.has(call)) {
    const key = call.operation.idempotencyKeyOf?.(call);
    keyedIds.set(call, key && JSON.stringify(['call', lastingNameOf(call), key]));
  }
  return keyedIds.get(call);
}
