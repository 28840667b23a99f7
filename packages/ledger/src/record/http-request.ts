import type { Ledger } from './ledger.js';
import { Step } from './step.js';

/** PUT and DELETE are writes: sent again after a new read, they may carry something else. */
export const isReadMethod = (method = ''): boolean => /^(GET|HEAD|OPTIONS)$/i.test(method);

/** A server that answers 408 may go on working. */
export const wasDeclined = (status: number): boolean => status >= 400 && status < 500 && status !== 408;

function nameOf(method: string): string {
  if (!/^(GET|HEAD|POST|PUT|PATCH|DELETE)$/i.test(method)) return 'an HTTP request';
  return `a ${method.toUpperCase()}`;
}

/** One HTTP request, until its response headers. Reading the body is a step of its own, if anyone does. */
export class HttpRequest extends Step {
  private isDecided = false;

  constructor(ledger: Ledger, method: string, host: string | undefined) {
    super(ledger, { seen: nameOf(method), target: host }, isReadMethod(method) ? 'read' : 'write');
  }

  onResponse(status: number): void {
    const isRedirectedWhole = status === 307 || status === 308;
    this.decide(status >= 400, !wasDeclined(status) && !isRedirectedWhole);
  }

  onNoResponse(mayHaveArrived: boolean): void {
    this.decide(true, mayHaveArrived);
  }

  private decide(hasFailed: boolean, mayHaveEffect: boolean): void {
    if (this.isDecided) return;
    this.isDecided = true;
    const mayHaveWritten = this.kind === 'write' && mayHaveEffect;
    if (mayHaveWritten) this.wrote();
    if (hasFailed) this.failed({ mayHaveWritten, isRequest: true });
    this.end();
  }
}

/** The wait for a response body, while the method is reading it. */
export class BodyRead extends Step {
  constructor(ledger: Ledger) {
    super(ledger, { seen: "an answer's body" }, 'wait');
  }

  override finish(error?: unknown): void {
    if (error) this.failed({ isRequest: true });
    this.end();
  }
}
