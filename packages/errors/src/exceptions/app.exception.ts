import { brand } from './brand.js';

/** What every exception accepts. */
export interface AppExceptionOptions {
  /** The HTTP status of the response. Each class has its own default. */
  readonly status?: number;
  /** Extra facts. Only a `BusinessException` shows them to the client. */
  readonly details?: unknown;
  /** The failure that led to this one. */
  readonly cause?: unknown;
}

/** The root of the hierarchy. Throw a `BusinessException`, `SystemException` or `ProgrammingException`. */
export abstract class AppException extends Error {
  protected static readonly defaultStatus: number = 500;

  /** The stable name that clients switch on, such as `ORDER_NOT_FOUND`. */
  readonly code: string;
  /** The HTTP status of the response. */
  readonly status: number;
  /** Extra facts, where there are some. */
  declare readonly details?: unknown;

  constructor(code: string, message: string, { status, details, cause }: AppExceptionOptions = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.name = new.target.name;
    this.code = code;
    this.status = status ?? new.target.defaultStatus;
    if (details !== undefined) this.details = details;
  }
}

brand({ AppException });
