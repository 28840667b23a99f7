import {
  attemptIn,
  currentScope,
  hasOpenTransaction,
  type NoteOwner,
  type Tenant,
} from '../../../core/src/internal.js';
import type { SqlQuery } from '../../../durable/src/index.js';
import { ConfigurationError, ProgrammingException } from '../../../errors/src/index.js';
import { callback, option, parseOptions, settingsObject } from '../../../options/src/internal.js';
import type { Database } from '../connection/database.js';
import { digestOf } from '../connection/digest.js';
import { decodeResult, encodeResult } from './note-result.js';
import { type FoundNote, type NewNote, NoteStatements, outsideTransaction } from './note-statements.js';
import { isSameRun, type NoteUse, noteUseIn, type RunPath } from './note-use.js';

const optionsSchema = settingsObject({
  name: option('use a string', (input) => (typeof input === 'string' ? input : undefined)),
});
const functionSchema = callback<(...args: unknown[]) => unknown>();

/** Who wrote a note. It is stored with the note, as JSON. */
interface Writer {
  readonly path: RunPath;
  /** A digest of the innermost call's own key, if it has one. */
  readonly key?: string | undefined;
  /** The digests of the request, for a note of a record. */
  readonly caller?: string | undefined;
  readonly content?: string | undefined;
}

/** A use in this process that has not failed. */
interface Use {
  readonly path: RunPath;
  /** Set once the use has ended. */
  transactionId?: string;
  /** It was given the result of an earlier run. */
  isRepeat?: boolean;
}

/** Runs work unless its note is there, and writes the note in the work's own transaction. */
export class RunOnce {
  private readonly statements: NoteStatements;
  /** By the owner's run, and then by the note's name. */
  private readonly uses = new WeakMap<object, Map<string, Set<Use>>>();

  constructor(
    database: Database,
    private readonly prefix: string,
  ) {
    this.statements = new NoteStatements(database, prefix);
  }

  async run(
    givenTransaction: unknown,
    givenWork: unknown,
    options: unknown,
    tenant: Tenant,
  ): Promise<unknown> {
    const transaction: SqlQuery = parseOptions(functionSchema, givenTransaction, 'runOnce: transaction');
    const work = parseOptions(functionSchema, givenWork, 'runOnce: work');
    const { name: label = '' } = parseOptions(optionsSchema, options ?? {}, 'runOnce');
    const here = currentUse();
    // One note for each owner, and any of them keeps the work from running.
    const runUnder = ([owner, ...inner]: readonly NoteOwner[]): unknown =>
      owner
        ? this.runWithNote(transaction, { ...here, owner }, label, tenant, () => runUnder(inner))
        : work();
    return runUnder([here.owner, ...here.keyedCalls]);
  }

  private async runWithNote(
    transaction: SqlQuery,
    here: NoteUse,
    label: string,
    tenant: Tenant,
    work: () => unknown,
  ): Promise<unknown> {
    const { owner, path } = here;
    const ownName = this.nameOf(here, label, tenant);

    const uses = this.usesOf(here.run, ownName);
    const inThisRun = [...uses].filter((use) => isSameRun(use.path, path));
    const earlier = inThisRun.map((use) => use.transactionId);
    if (!earlier.every((id) => id !== undefined)) throw secondUse(here, label);
    const use: Use = { path };
    uses.add(use);
    const wasInTransaction = seesOpenTransaction();
    try {
      const name =
        tenant === undefined ? ownName : ((await this.nameFromBeforeTenants(here, label)) ?? ownName);
      const { caller, content } = owner.record ?? {};
      const writer = JSON.stringify({ path, key: ownKeyOf(here), caller, content } satisfies Writer);
      const note = await this.statements.begin(transaction, { name, owner, writer, earlier });
      if (note.state === 'used') throw refuseSecondUse(here, label, inThisRun);
      // A caller that does not await us has sent its COMMIT by now, and the work would write outside the transaction.
      const mayHaveEnded = note.state === 'new' && wasInTransaction && !seesOpenTransaction();
      if (mayHaveEnded && !(await this.statements.isStillOpen(transaction, note))) throw endedEarly();
      const result =
        note.state === 'new'
          ? await this.runWork(transaction, name, note, work)
          : resultOf(note, here, label);
      use.transactionId = note.transactionId;
      use.isRepeat = note.state === 'found';
      // The first run gets the stored form too, so that a repeat holds no surprise.
      return decodeResult(result);
    } catch (error) {
      uses.delete(use);
      throw error;
    }
  }

  /** All that tells one note from another. A change here would make stored notes unknown, and repeat their work. */
  private nameOf({ owner, method }: NoteUse, label: string, tenant: Tenant): string {
    if (tenant === undefined)
      return digestOf(this.prefix, '', owner.idBeforeTenants ?? owner.id, method, label);
    return digestOf(this.prefix, JSON.stringify(tenant), owner.id, method, label);
  }

  /** Work that was done before the app had tenants must not be done again as a tenant's. */
  private async nameFromBeforeTenants(here: NoteUse, label: string): Promise<string | undefined> {
    const name = this.nameOf(here, label, undefined);
    return (await this.statements.exists(name)) ? name : undefined;
  }

  private usesOf(run: object, name: string): Set<Use> {
    const byName = this.uses.get(run) ?? new Map<string, Set<Use>>();
    const uses = byName.get(name) ?? new Set();
    this.uses.set(run, byName.set(name, uses));
    return uses;
  }

  private async runWork(
    transaction: SqlQuery,
    name: string,
    note: NewNote,
    work: () => unknown,
  ): Promise<string> {
    let value: unknown;
    try {
      value = await work();
    } catch (error) {
      // This fails in a broken transaction. A note that is left unfinished cannot be committed.
      await this.statements.end(transaction, name, note).catch(() => undefined);
      throw error;
    }
    // If this throws, the unfinished note keeps the work from being committed without one.
    const result = encodeResult(value);
    if (await this.statements.end(transaction, name, note, result)) return result;
    throw endedEarly();
  }
}

const endedEarly = (): Error =>
  new ProgrammingException(
    'runOnce: the transaction was rolled back before the work had ended; await runOnce inside the transaction.',
  );

/** Goes by what the watchers have seen, which costs no statement. */
function seesOpenTransaction(): boolean {
  return hasOpenTransaction() || attemptIn(currentScope())?.call.callersTransactions.isOpen === true;
}

function currentUse(): NoteUse {
  const scope = currentScope();
  const use = noteUseIn(scope?.request, attemptIn(scope));
  if (use) return use;
  throw new ConfigurationError(
    'runOnce: the message has no idempotency-key header and no id, so a second delivery could not be recognised; ' +
      'send one, or name it as in @Idempotent({ key: (order) => order.id }).',
  );
}

function resultOf(note: FoundNote, here: NoteUse, label: string): string {
  if (note.result === null) throw outsideTransaction();
  const { path, key, caller, content } = JSON.parse(note.writer) as Writer;
  // A deferred call is part of a run that this process may not have seen.
  if (isSameRun(path, here.path)) throw secondUse(here, label);
  // A failed request frees its record, which then no longer keeps others from its key.
  const { record } = here.owner;
  if (record && caller !== undefined) {
    if (caller !== record.caller) throw record.refusal('other-caller');
    if (content !== record.content) throw record.refusal('reused');
  }
  const ownKey = ownKeyOf(here);
  if (key && ownKey && key !== ownKey)
    throw new ProgrammingException(
      `runOnce in ${here.method} has done its work under another idempotencyKey in an earlier run, so this may be ` +
        'a repeat or new work; keep the key the same in each run or, if each key is its own work, pass it as { name }.',
    );
  return note.result;
}

function ownKeyOf({ keyedCalls }: NoteUse): string | undefined {
  const innermost = keyedCalls.at(-1);
  return innermost && digestOf(innermost.id);
}

/**
 * In a repeat, the use before this one may have been given this one's result, and its own work left undone. The run
 * must then fail, even if the app catches the error.
 */
function refuseSecondUse(here: NoteUse, label: string, earlier: readonly Use[]): Error {
  const reason = secondUse(here, label);
  if (earlier.some(({ isRepeat }) => isRepeat))
    here.outermost?.abort({ reason, cause: 'policy', isInherited: false });
  return reason;
}

function secondUse({ method }: NoteUse, label: string): Error {
  const place = method ? `runOnce in ${method}` : 'runOnce';
  const naming = label ? `the name ${JSON.stringify(label)}` : 'no name';
  return new ProgrammingException(
    `${place} was used twice in one run with ${naming}, so a repeat could not tell the two apart; ` +
      'give each a name of its own, as in { name: `line ${line.id}` }.',
  );
}
