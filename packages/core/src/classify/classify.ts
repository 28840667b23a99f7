import { UNRECOGNISED } from './diagnoses.js';
import { httpMethodOf, recogniseHttp } from './protocols/http.js';
import { recogniseLanguage } from './protocols/language.js';
import { recogniseSocket } from './protocols/socket.js';
import { firstFound, type Recogniser } from './table.js';
import { recogniseThrownByApp } from './thrown-by-app.js';
import { causeOf, isObject, read, readInteger, readText } from './thrown-value.js';
import { type Diagnosis, isRetryable, type Verdict, worstDelivery } from './verdict.js';

/** These know more than the error that they wrap. */
const BEFORE_CAUSE: readonly Recogniser[] = [recogniseHttp];
/** Wrappers copy these codes and names, so the wrapped error knows more. */
const AFTER_CAUSE: readonly Recogniser[] = [recogniseSocket, recogniseLanguage];

const MAX_ERRORS_READ = 64;

/** One walk through an error and all that it wraps. */
class Examination {
  private remaining = MAX_ERRORS_READ;

  diagnose(error: unknown): Diagnosis | undefined {
    if (!isObject(error) || this.remaining-- <= 0) return undefined;
    const found =
      recogniseThrownByApp(error, () => this.diagnoseWrapped(error)) ??
      firstFound(BEFORE_CAUSE, (recognise) => recognise(error)) ??
      this.diagnoseWrapped(error) ??
      firstFound(AFTER_CAUSE, (recognise) => recognise(error));
    if (!found || found.category === 'unrecognised') return undefined;

    const method = found.method ?? httpMethodOf(error);
    return method === undefined ? found : { ...found, method };
  }

  private diagnoseWrapped(error: object): Diagnosis | undefined {
    // axios says "canceled" whatever the signal's reason, even a timeout.
    if (readText(error, 'code') === 'ERR_CANCELED')
      return this.diagnose(read(error, 'config', 'signal', 'reason'));
    return this.diagnoseMembers(read(error, 'errors')) ?? this.diagnose(causeOf(error));
  }

  /** The members of an `AggregateError` speak for it only if they agree, and then the worst does. */
  private diagnoseMembers(members: unknown): Diagnosis | undefined {
    let worst: Diagnosis | undefined;
    const count = readInteger(members, 'length') ?? 0;
    for (let index = 0; index < count; index++) {
      const member = this.diagnose(read(members, index));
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

export function diagnose(error: unknown): Diagnosis {
  return new Examination().diagnose(error) ?? UNRECOGNISED;
}

export function toVerdict(diagnosis: Diagnosis): Verdict {
  const { kind, decision, delivery, countsAgainstBreaker, retryAfterMs, method } = diagnosis;
  return {
    kind,
    decision,
    delivery,
    countsAgainstBreaker,
    ...(retryAfterMs !== undefined && { retryAfterMs }),
    ...(method !== undefined && { method }),
  };
}

/** Decides what a failure is. It takes any value and never throws. */
export function classify(error: unknown): Verdict {
  return toVerdict(diagnose(error));
}
