import type { Readable } from 'node:stream';
import { type AsyncContext, Ledger, NO_CALL, type Sender, Step } from '../../../ledger/src/internal.js';
import { read, wrap } from '../../../platform/src/internal.js';
import { reportingThrow, type Outcome, whenSettled } from './outcome.js';

const ROWS = { seen: "a wait for a cursor's rows" };

/** A cursor's statement is sent as this. It is in flight and may write, as any other, but explains no wait. */
export const cursorSender = ({ ledger, context }: Sender): Sender => ({
  ledger: ledger && new Ledger(NO_CALL, ledger),
  context,
});

/** The times at which a method waits for a cursor. What it waits for between the rows is not the cursor's doing. */
export class RowWaits {
  /** A driver calls back in the context of whoever opened the connection. This leads back to the method's. */
  readonly inMethod: <Result>(work: () => Result) => Result;
  private step: Step | undefined;
  private isClosed = false;

  /** `undefined` outside any attempt. */
  static ofMethod(context: AsyncContext): RowWaits | undefined {
    const ledger = context.ledger();
    return ledger && new RowWaits(ledger, context);
  }

  private constructor(
    private readonly ledger: Ledger,
    context: AsyncContext,
  ) {
    this.inMethod = context.bind((work: () => unknown) => work()) as RowWaits['inMethod'];
  }

  begin(): void {
    if (!this.isClosed) this.step ??= new Step(this.ledger, ROWS, 'wait');
  }

  end(): void {
    this.step?.end();
    this.step = undefined;
  }

  close(): void {
    this.isClosed = true;
    this.end();
  }

  /** Hands a row to a listener, while the wait for the next goes on. */
  deliver<Result>(listener: () => Result): Result {
    this.step?.noteProgress();
    return this.inMethod(listener);
  }

  /** Makes each call of these methods a wait, until its callback or its promise. */
  followCalls(cursor: object, names: readonly string[]): void {
    for (const name of names)
      wrap(cursor, name, (self, args, original) => {
        const step = new Step(this.ledger, ROWS, 'wait');
        const end: Outcome = () => step.end();
        const callback = args.at(-1);
        if (typeof callback !== 'function')
          return whenSettled(
            reportingThrow(end, () => original.apply(self, args)),
            end,
          );
        const observed = (...results: unknown[]): unknown => {
          step.end();
          return this.inMethod((): unknown => callback(...results));
        };
        return reportingThrow(end, () => original.apply(self, args.with(-1, observed)));
      });
  }

  followEvents(emitter: object): void {
    wrap(emitter, 'emit', (self, args, emit) => this.deliver(() => emit.apply(self, args)));
  }

  /** A stream reads ahead, so its reader waits only from when it finds no row until it is given one or pauses. */
  followStream(stream: Readable): void {
    wrap(stream, 'read', (self, args, take) => {
      const row = take.apply(self, args);
      // The stream itself calls `read(0)` to fill its buffer.
      if (row === null && args[0] !== 0) this.begin();
      return row;
    });
    const closesItself = read(stream, '_readableState', 'autoDestroy') === true;
    wrap(stream, 'emit', (self, args, emit) => {
      const [event] = args;
      if (event === 'close' || (!closesItself && (event === 'end' || event === 'error'))) this.close();
      // A pipeline waits for the stream to close, too.
      else if (event === 'end') this.begin();
      else if (event === 'readable' || (event === 'pause' && !stream.readableEnded)) this.end();
      const isNews = event === 'data' || event === 'end' || event === 'error';
      const tell = (): unknown => emit.apply(self, args);
      return isNews ? this.deliver(tell) : this.inMethod(tell);
    });
  }
}
