import { firstFound, isObject, namesOf, read, readInteger } from '../../../platform/src/internal.js';
import { recogniseBadData } from '../protocols/bad-data.js';
import {
  recogniseAmqp,
  recogniseKafka,
  recogniseNats,
  recogniseNestClient,
  recogniseRemoteError,
} from '../protocols/brokers.js';
import { recogniseControlFlow } from '../protocols/control-flow.js';
import { recogniseGrpc } from '../protocols/grpc.js';
import { httpMethodOf, recogniseHttp } from '../protocols/http.js';
import { recogniseKeyConflict } from '../protocols/idempotency.js';
import { recogniseInsideSuccess } from '../protocols/inside-success.js';
import { recogniseLanguage } from '../protocols/language.js';
import { recogniseLock } from '../protocols/lock.js';
import { recogniseMcp } from '../protocols/mcp.js';
import { recogniseMongodb } from '../protocols/mongodb.js';
import { recogniseMysql } from '../protocols/mysql.js';
import { recogniseCopiedTimeout, recogniseOrm } from '../protocols/orm.js';
import { recognisePooler } from '../protocols/poolers.js';
import { recognisePostgres } from '../protocols/postgres.js';
import { recognisePrisma } from '../protocols/prisma.js';
import { recogniseRedis } from '../protocols/redis.js';
import { recogniseSdkResponse, recogniseSdkFailure } from '../protocols/sdk.js';
import { recogniseSlack } from '../protocols/slack.js';
import { recogniseSmtp } from '../protocols/smtp.js';
import { recogniseSocket } from '../protocols/socket.js';
import { recogniseSqlServer } from '../protocols/sql-server.js';
import { recogniseSqlite } from '../protocols/sqlite.js';
import { recogniseToken } from '../protocols/token.js';
import { recogniseValidation } from '../protocols/validation.js';
import { recogniseWebhook } from '../protocols/webhook.js';
import type { Recogniser } from '../verdict/table.js';
import { causeOf, hiddenAbortReasonOf } from '../verdict/thrown-value.js';
import { type FullVerdict, isRetryable, toVerdict, type Verdict, worstDelivery } from '../verdict/verdict.js';
import { UNRECOGNISED } from '../verdict/verdicts.js';
import { type Classifier, withCustomVerdict } from './classifier.js';
import { recogniseThrownByApp } from './thrown-by-app.js';

/** These know more than the error that they wrap. */
const BEFORE_CAUSE: readonly Recogniser[] = [
  recogniseCopiedTimeout,
  recogniseToken,
  recogniseWebhook,
  recogniseSlack,
  recogniseSdkResponse,
  recogniseHttp,
  recogniseBadData,
  recognisePrisma,
  recogniseOrm,
  recognisePooler,
  recognisePostgres,
  recogniseMysql,
  recogniseRedis,
  recogniseMongodb,
  recogniseGrpc,
  recogniseLock,
  recogniseSqlite,
  recogniseSqlServer,
  recogniseSmtp,
  recogniseKafka,
  recogniseAmqp,
  recogniseNats,
  recogniseNestClient,
  recogniseMcp,
  recogniseValidation,
  recogniseRemoteError,
  recogniseInsideSuccess,
];
/** Wrappers copy these codes and names, so the wrapped error knows more. */
const AFTER_CAUSE: readonly Recogniser[] = [recogniseSocket, recogniseSdkFailure, recogniseLanguage];

const MAX_ERRORS_READ = 64;

/** Classifies an error by walking through it and all the errors that it wraps. */
class ErrorWalk {
  private remaining = MAX_ERRORS_READ;

  constructor(private readonly custom: Classifier | undefined) {}

  classify(error: unknown): FullVerdict | undefined {
    if (error === undefined || this.remaining-- <= 0) return undefined;
    const opinion = this.custom?.(error);
    const builtIn = isObject(error) ? this.recognise(error) : recogniseNestClient(error);
    return opinion ? withCustomVerdict(builtIn, opinion) : builtIn;
  }

  private recognise(error: object): FullVerdict | undefined {
    const found =
      recogniseKeyConflict(error) ??
      recogniseThrownByApp(error, () => this.classifyWrapped(error)) ??
      firstFound(BEFORE_CAUSE, (recognise) => recognise(error)) ??
      this.classifyWrapped(error) ??
      firstFound(AFTER_CAUSE, (recognise) => recognise(error));
    if (!found || found.category === 'unrecognised') return undefined;

    const method = found.method ?? httpMethodOf(error);
    const delivery = wasRetriedByClient(error) ? 'unknown' : found.delivery;
    return { ...found, method, delivery };
  }

  private classifyWrapped(error: object): FullVerdict | undefined {
    const reason = hiddenAbortReasonOf(error);
    if (reason !== undefined) return this.classify(reason);
    return this.classifyMembers(read(error, 'errors')) ?? this.classify(causeOf(error));
  }

  /** The members of an `AggregateError` speak for it only if they agree, and then the worst does. */
  private classifyMembers(members: unknown): FullVerdict | undefined {
    let worst: FullVerdict | undefined;
    const count = readInteger(members, 'length') ?? 0;
    for (let index = 0; index < count; index++) {
      const member = this.classify(read(members, index));
      if (!member) return undefined;
      worst ??= member;
      if (member.kind !== worst.kind || isRetryable(member) !== isRetryable(worst)) return undefined;
      worst = {
        ...worst,
        delivery: worstDelivery(worst.delivery, member.delivery),
        method: worst.method === member.method ? member.method : undefined,
      };
    }
    return worst;
  }
}

/** After the AWS SDK's or got's own retries, the error tells only of the last one. */
function wasRetriedByClient(error: object): boolean {
  return (
    (readInteger(error, '$metadata', 'attempts') ?? 1) > 1 ||
    (readInteger(error, 'request', 'retryCount') ?? 0) > 0
  );
}

export function classifyFully(error: unknown, custom?: Classifier): FullVerdict {
  const found = recogniseControlFlow(error) ?? new ErrorWalk(custom).classify(error);
  return found ?? (isErrorPayload(error) ? { ...UNRECOGNISED, countsAgainstBreaker: false } : UNRECOGNISED);
}

/** Data that is thrown in place of an `Error`, such as a remote `RpcException` with an object, is a response and not an outage. */
function isErrorPayload(error: unknown): boolean {
  const names = namesOf(error);
  return (
    isObject(error) &&
    names.length === 1 &&
    names[0] === 'Object' &&
    ['code', 'message', 'error'].some((key) => read(error, key) !== undefined)
  );
}

/** Decides what a failure is. It takes any value and never throws. `ResilienceService.classify` adds the app's classifiers. */
export function classify(error: unknown): Verdict {
  return toVerdict(classifyFully(error));
}
