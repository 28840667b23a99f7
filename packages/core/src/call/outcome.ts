type OnValue = (value: unknown) => unknown;
type OnError = (error: unknown) => unknown;

/** The future result of the rest of the pipeline: a promise, or a cheaper object with the same methods. */
export interface Pending extends PromiseLike<unknown> {
  then<Value = unknown, Other = never>(
    onValue?: ((value: unknown) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Other | PromiseLike<Other>) | null,
  ): Pending & PromiseLike<Value | Other>;
  catch(onError: OnError): Pending;
}

/**
 * A promise for one listener, which it tells at once. With an async context on, each real promise costs a tenth of a
 * call, and every policy would add one. Only a handler of errors may return a promise.
 */
export class PendingOutcome implements Pending {
  private state: 'pending' | 'value' | 'error' = 'pending';
  private result: unknown;
  private next: PendingOutcome | undefined;

  constructor(
    private readonly onValue?: OnValue | null,
    private readonly onError?: OnError | null,
  ) {}

  // oxlint-disable-next-line unicorn/no-thenable -- It is to be awaited.
  then(onValue?: OnValue | null, onError?: OnError | null): never {
    const next = (this.next = new PendingOutcome(onValue, onError));
    if (this.state === 'value') next.takeValue(this.result);
    if (this.state === 'error') next.takeError(this.result);
    return next as never;
  }

  catch(onError: OnError): Pending {
    return this.then(undefined, onError);
  }

  resolve(value: unknown): void {
    if (this.state !== 'pending') return;
    this.state = 'value';
    this.result = value;
    this.next?.takeValue(value);
  }

  reject(error: unknown): void {
    if (this.state !== 'pending') return;
    this.state = 'error';
    this.result = error;
    this.next?.takeError(error);
  }

  private takeValue(value: unknown): void {
    let result = value;
    try {
      if (this.onValue) result = this.onValue(value);
    } catch (error) {
      return this.reject(error);
    }
    this.resolve(result);
  }

  private takeError(error: unknown): void {
    if (!this.onError) return this.reject(error);
    let result: unknown;
    try {
      result = this.onError(error);
    } catch (thrown) {
      return this.reject(thrown);
    }
    Promise.resolve(result).then(
      (value) => this.resolve(value),
      (thrown: unknown) => this.reject(thrown),
    );
  }
}

export function toPromise(pending: Pending): Promise<unknown> {
  if (!(pending instanceof PendingOutcome)) return pending as Promise<unknown>;
  return new Promise((resolve, reject) => void pending.then(resolve, reject));
}
