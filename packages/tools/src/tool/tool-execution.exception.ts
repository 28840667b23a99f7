import { brand, WrapperException } from '../../../errors/src/internal.js';
import type { ModelError } from './model-error.js';

/** A tool failed, after any retries. It is classified and answered as its `cause` is. */
export class ToolExecutionException extends WrapperException {
  override readonly name = 'ToolExecutionException';
  readonly tool: string;
  /** The code that its cause is answered with. */
  readonly code: string;
  /** 0 if a policy refused the call. */
  readonly attempts: number;
  readonly elapsedMs: number;
  /** What `toModelError` gives. */
  readonly forModel: ModelError;

  constructor(
    facts: Pick<ToolExecutionException, 'tool' | 'code' | 'attempts' | 'elapsedMs' | 'forModel' | 'cause'>,
  ) {
    const { tool, code, attempts, elapsedMs, cause } = facts;
    super(
      `The tool "${tool}" failed with ${code} after ${attempts} ${attempts === 1 ? 'attempt' : 'attempts'}`,
      { cause },
    );
    this.tool = tool;
    this.code = code;
    this.attempts = attempts;
    this.elapsedMs = elapsedMs;
    this.forModel = facts.forModel;
  }
}

brand({ ToolExecutionException });
