import { randomUUID } from 'node:crypto';
import {
  type IdempotencyKey,
  IdempotencyKeys,
  type KeyRequest,
  type KeyUse,
  ownKey,
} from '../effects/keys/idempotency-keys.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';

/** A call's idempotency key, and the keys of its requests and nested calls. */
export class CallKeys {
  /** Shared with its callers, whose repeats make this call anew. */
  private readonly all: IdempotencyKeys;
  private key: IdempotencyKey | undefined;
  private takeBackRevealed: (() => void) | undefined;

  constructor(private readonly call: Call) {
    const { caller, options } = call;
    this.all = caller ? caller.call.keys.all : new IdempotencyKeys(options?.keyHistory);
  }

  get own(): IdempotencyKey {
    return (this.key ??= this.makeKey());
  }

  get uses(): KeyUse[] {
    return this.all.uses;
  }

  /** Hands the key to code that may send it anywhere. */
  reveal(): string {
    this.takeBackRevealed ??= this.own.use();
    return this.own.value;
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

  private makeKey(): IdempotencyKey {
    const { caller, options, operation, work } = this.call;
    const given = options?.idempotencyKey ?? operation.idempotencyKeyOf?.(this.call);
    if (given !== undefined || !caller) return ownKey(given ?? randomUUID());
    return caller.call.keys.issue(caller, {
      target: operation.name,
      payload: work.args,
      advice: `give ${operation.name} a key of your own with @Retry({ idempotencyKey: (...args) => string })`,
    });
  }
}
