import { Activity } from './activity.js';
import { waitHazard } from './hazard.js';
import type { Ledger } from './ledger.js';

export const isWriteMethod = (method = ''): boolean => /^(POST|PATCH)$/i.test(method);

/** A server that answers 408 may go on working. */
export const wasDeclined = (status: number): boolean => status >= 400 && status < 500 && status !== 408;

/** One HTTP request in the ledger, until the end of its answer's body. */
export class HttpRequest extends Activity {
  private readonly isWrite: boolean;
  /** The ledgers of the methods that had an unseen wait before it. */
  private readonly suspects: readonly Ledger[];
  private isDecided = false;
  private isCompressed = false;

  constructor(ledger: Ledger, method: string, poll?: () => void) {
    const isWrite = isWriteMethod(method);
    super(
      ledger,
      isWrite ? `a ${method.toUpperCase()}` : 'an HTTP request',
      isWrite ? 'write' : 'read',
      poll,
    );
    this.isWrite = isWrite;
    this.suspects = this.ledgers.filter(({ waits }) => waits?.hasWaited);
    for (const suspect of this.suspects) {
      suspect.waits?.forget();
      suspect.noteUpwards(waitHazard(false));
    }
    this.show();
  }

  answered(status: number, contentEncoding: unknown): void {
    this.isCompressed = Boolean(contentEncoding) && contentEncoding !== 'identity';
    const isRedirectedWhole = status === 307 || status === 308;
    this.decide(wasDeclined(status), !wasDeclined(status) && !isRedirectedWhole);
    // The body of an error is often left unread.
    if (status >= 400) this.land();
  }

  failed(mayHaveArrived: boolean): void {
    this.decide(false, mayHaveArrived);
    this.end();
  }

  override end(): void {
    this.decide(false, true);
    super.end();
    if (this.isCompressed) for (const { waits } of this.ledgers) waits?.excuseNext();
    this.isCompressed = false;
  }

  private decide(isDeclined: boolean, mayHaveEffect: boolean): void {
    if (this.isDecided) return;
    this.isDecided = true;
    if (this.isWrite && mayHaveEffect) this.wrote();
    if (!isDeclined) for (const suspect of this.suspects) suspect.noteUpwards(waitHazard(true));
  }
}

/** The topic of a note that sets the time limits of every `createFetch` below it. */
export const REQUEST_LIMITS = Symbol.for('nestjs-breakwater.request-limits');

export interface RequestLimits {
  readonly connect: number | undefined;
  readonly read: number | undefined;
}
