import {
  IdempotencyKey,
  IdempotencyKeys,
  type KeyRequest,
  type KeyUse,
} from '../../../ledger/src/internal.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { rootKey } from './root-key.js';

/** A call's idempotency key, and the keys of its requests and nested calls. */
export class CallKeys {
  /** Shared with its callers, whose repeats make this call anew. */
  private readonly all: IdempotencyKeys;
  /** The outermost call that shares them. */
  private readonly outermost: Call;
  private key: IdempotencyKey | undefined;
  private takeBackRevealed: (() => void) | undefined;
  private hasSentOwn = false;

  constructor(private readonly call: Call) {
    const { caller, options } = call;
    // Once the outermost call is over nothing can repeat this one, which then begins afresh.
    const shared = caller?.call.keys.outermost.isOver === false ? caller.call.keys : undefined;
    this.outermost = shared?.outermost ?? call;
    this.all = shared?.all ?? options?.keys ?? new IdempotencyKeys(undefined);
  }

  get own(): IdempotencyKey {
    if (this.key) return this.key;
    // Outermost first, since each follows from its caller's.
    const lacking: CallKeys[] = [];
    for (let call: Call | undefined = this.call; call && !call.keys.key; call = call.caller?.call) {
      const given = call.options?.idempotencyKey ?? call.operation.idempotencyKeyOf?.(call);
      if (given === undefined && call.caller) lacking.push(call.keys);
      else
        call.keys.key = new IdempotencyKey(
          given ?? rootKey(call.request, call.operation.name, call.work.args),
        );
      if (call.keys.key) break;
    }
    for (const keys of lacking.toReversed()) keys.key = keys.keyFromCaller();
    return this.key!;
  }

  get isRepeat(): boolean {
    const wasInDoubt = this.call.delivery === 'unknown' || this.all.history?.wasInDoubt === true;
    return this.all.hasRepeated || (wasInDoubt && this.hasSentOwn);
  }

  get uses(): KeyUse[] {
    return this.all.uses;
  }

  /** Hands the key to code that may send it anywhere. */
  reveal(): string {
    this.takeBackRevealed ??= this.own.use();
    this.noteOwnKey();
    return this.own.value;
  }

  /** The method sends a key that was not issued here. */
  noteOwnKey(): void {
    this.hasSentOwn = true;
  }

  /** The call failed and sent nothing, so its caller's repeat is free to ask for something else. */
  takeBack(): void {
    this.takeBackRevealed?.();
    this.takeBackRevealed = undefined;
  }

  issue(attempt: Attempt, request: KeyRequest): IdempotencyKey {
    return this.all.issue(attempt, this.own, request);
  }

  /** Set if a key must be stored before it is sent. */
  flush(): Promise<void> | undefined {
    return this.all.history?.flush();
  }

  private keyFromCaller(): IdempotencyKey {
    const { operation, work } = this.call;
    const caller = this.call.caller!;
    const key = caller.call.keys.issue(caller, {
      target: operation.name,
      payload: work.args,
      advice: `give ${operation.name} a key of your own with @Retry({ idempotencyKey: (...args) => string })`,
    });
    return this.outermost === this.call ? new IdempotencyKey(key.value) : key;
  }
}
