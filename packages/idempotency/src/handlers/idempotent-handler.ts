import type { CallHandler, ExecutionContext } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { ConfigurationError, ProgrammingException, type RecordClaim } from '../../../core/src/index.js';
import {
  type AppEvent,
  currentTenant,
  type NoteOwner,
  type OwningRecord,
  type RequestScope,
  type Tenant,
} from '../../../core/src/internal.js';
import { deriveKey, hashPayload } from '../../../ledger/src/internal.js';
import {
  type FeatureContext,
  type Handler,
  HandlerCall,
  HttpExchange,
  toText,
  userOf,
} from '../../../nest/src/internal.js';
import { parseOptions } from '../../../options/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { KeyedHttpRequest } from '../http/keyed-http-request.js';
import { type DeclaredIdempotent, IDEMPOTENT } from '../options/declaration.js';
import { idempotentSchema, type IdempotentSettings } from '../options/idempotent.options.js';
import { callerOf, hasUser } from '../requests/caller.js';
import { fingerprintOf } from '../requests/fingerprint.js';
import { missingKeyError, validateKey } from '../requests/idempotency-key.js';
import { keyError } from '../requests/key-errors.js';
import { KeyedMessage } from '../requests/keyed-message.js';
import type { KeyedRequest } from '../requests/keyed-request.js';
import type { KeyName } from '../storage/idempotency-records.js';
import { recordIdOf, type RecordRepository } from '../storage/record-repository.js';
import {
  decodeResponse,
  type ResponseOrigin,
  type StoredResponse,
  withoutBody,
} from '../storage/stored-response.js';
import { FirstRun } from './first-run.js';

const DAY_MS = 86_400_000;
/** Senders of webhooks go on repeating for days. */
const WEEK_MS = 7 * DAY_MS;

const REFUSALS = {
  running: ['in-use', 'IDEMPOTENCY_KEY_IN_USE'],
  reused: ['reused', 'IDEMPOTENCY_KEY_REUSED'],
  'other-caller': ['other-caller', 'IDEMPOTENCY_OTHER_CALLER'],
  abandoned: ['unknown', 'IDEMPOTENCY_OUTCOME_UNKNOWN'],
  unknown: ['unknown', 'IDEMPOTENCY_OUTCOME_UNKNOWN'],
  full: ['too-many', 'IDEMPOTENCY_TOO_MANY_KEYS'],
} as const;

type KeyOutcome = Extract<AppEvent, { type: 'idempotency' }>['outcome'];

/** What a request is compared with a record by. */
type Digests = Pick<RecordClaim, 'fingerprint' | 'content'> & { readonly body: string };

function noteOwnerOf(
  claim: RecordClaim,
  keyBeforeTenants: string,
  refusal: OwningRecord['refusal'],
): NoteOwner {
  const { user, key, caller, content, keepMs, leaseMs } = claim;
  return {
    id: JSON.stringify(['record', key]),
    idBeforeTenants: JSON.stringify(['record', keyBeforeTenants]),
    record: { user, key, caller, content, keepMs: Math.max(keepMs, leaseMs), refusal },
  };
}

/** One handler with `@Idempotent`: it finds a request's key, and then runs the handler or answers from the record. */
export class IdempotentHandler {
  readonly settings: IdempotentSettings;
  private readonly place: string;
  private readonly call: HandlerCall;

  constructor(
    readonly handler: Handler,
    private readonly app: FeatureContext,
    private readonly records: RecordRepository,
  ) {
    const { options } = Reflect.getMetadata(IDEMPOTENT, handler.method) as DeclaredIdempotent;
    this.place = `@Idempotent on ${handler.name}`;
    this.settings = parseOptions(idempotentSchema, options, this.place);
    this.call = new HandlerCall(handler, app.binder, app.runtime);
  }

  async handle(
    scope: RequestScope,
    context: ExecutionContext,
    next: CallHandler,
    onRun: (run: FirstRun) => void,
  ): Promise<Observable<unknown>> {
    const { handler, settings, records } = this;
    const request: KeyedRequest =
      scope instanceof HttpExchange
        ? new KeyedHttpRequest(scope, handler)
        : new KeyedMessage(scope, context, handler, this.app.reporter);
    const key = this.keyOf(request);
    if (key === undefined) return next.handle();

    const isWebhookOrEvent = request.isEvent || (settings.key !== undefined && !hasUser(request));
    const tenant = currentTenant(this.app.runtime);
    const asked = { operation: handler.name, key, scope: this.scopeOf(request, tenant), tenant };
    const name = tenant === undefined ? asked : await records.storedName(asked);
    // A scope is part of the record's id already.
    const caller = settings.scope === undefined ? callerOf(request, Boolean(name.tenant)) : 'scope';
    const { body, ...digests } = await this.digestsOf(request);
    const claim = records.claimFor(name, {
      ...digests,
      caller,
      keepMs: Math.ceil(settings.keepFor ?? (isWebhookOrEvent ? WEEK_MS : DAY_MS)),
      mayTakeOver: this.call.idempotent,
    });
    const origin = { caller, body, tenant };
    const found = await records.claim(claim);
    if (found.state === 'done') return this.replay(request, decodeResponse(found.answer), origin, name);
    if (found.state !== 'claimed') throw this.refusal(request, found.state, name);

    const keyBeforeTenants =
      name.tenant === undefined ? claim.key : recordIdOf({ ...name, tenant: undefined }).key;
    const run = new FirstRun(request, this.call, this.app.reporter, {
      // Setting `tenant` changes no key that a request without one sends onward.
      idempotencyKey: deriveKey(name.tenant === null ? keyBeforeTenants : claim.key),
      checkTenant: () => this.checkTenant(tenant),
      comparesUpload: !settings.fingerprint,
      isWebhookOrEvent,
    });
    scope.noteOwner = noteOwnerOf(claim, keyBeforeTenants, (reason) => {
      run.hasTakenOthersKey = true;
      return this.refusal(request, reason, name);
    });
    onRun(run);
    return run.runChain(next, (response) => records.hold(claim, response, origin));
  }

  private async digestsOf(request: KeyedRequest): Promise<Digests> {
    const { fingerprint } = this.settings;
    if (fingerprint) {
      const chosen = await fingerprint(...request.args);
      const content = fingerprintOf(chosen);
      return { fingerprint: hashPayload(chosen), content, body: content };
    }
    const parts = request.content();
    const body = fingerprintOf(parts.body);
    const content = fingerprintOf([parts.target, this.ignoresBody(request) ? undefined : body]);
    return { fingerprint: hashPayload(parts.legacy), content, body };
  }

  private ignoresBody({ isEvent }: KeyedRequest): boolean {
    const { fingerprint, key } = this.settings;
    return fingerprint === false || (isEvent && !key && !fingerprint);
  }

  private keyOf(request: KeyedRequest): string | undefined {
    const { key: find, required } = this.settings;
    const found = find ? this.textFrom('key', find(...request.args)) : request.key();
    if (found === undefined && required) throw missingKeyError();
    return find && found !== undefined ? validateKey(found) : found;
  }

  /** A context that was lost, as in an upload's parser, is no error: the key is still the right tenant's. */
  private checkTenant(claimedFor: Tenant): void {
    const tenant = currentTenant(this.app.runtime);
    if (!tenant || tenant === claimedFor) return;
    throw new ConfigurationError(
      `${this.place}: the tenant was set only after the key had been claimed, so one tenant could be given the ` +
        'answer of another; set it in a middleware or a guard, and not in an interceptor or a pipe.',
    );
  }

  private scopeOf(request: KeyedRequest, tenant: Tenant): string | undefined {
    const { scope, key } = this.settings;
    if (scope === false || (!scope && (key || request.isEvent))) return undefined;
    const user = this.textFrom('scope', scope ? scope(...request.args) : userOf(request.userHolder));
    if (user) return user;
    if (tenant && !scope && !hasUser(request)) return undefined;
    const late = tenant === null ? ' If it has a tenant, set that in a middleware or a guard.' : '';
    throw new ConfigurationError(
      `${this.place}: the request has no user, so one caller could be given the answer of another; ` +
        `set scope to a function that names the caller, or to false if all callers share their keys.${late}`,
    );
  }

  private textFrom(option: string, value: unknown): string | undefined {
    if (typeof read(value, 'then') !== 'function') return toText(value);
    throw new ProgrammingException(
      `${this.place}: ${option} returned a promise; it must return a string, synchronously.`,
    );
  }

  private async replay(
    request: KeyedRequest,
    response: StoredResponse,
    { caller, body, tenant }: ResponseOrigin,
    name: KeyName,
  ): Promise<Observable<unknown>> {
    // The store has compared these too, unless it is the app's own and knows only `fingerprint`.
    const { origin = { caller, body } } = response;
    // A tenant may have taken over a record from before the app had tenants.
    const isOtherTenant = origin.tenant !== undefined && origin.tenant !== tenant;
    if (origin.caller !== caller || isOtherTenant) throw this.refusal(request, 'other-caller', name);
    const isSameBody = origin.body === body && (await request.hasSameUpload?.(response)) !== false;
    if (!isSameBody && !this.ignoresBody(request)) throw this.refusal(request, 'reused', name);
    this.emit(request, response.kind === 'not-replayable' ? 'not-replayable' : 'replayed');
    return request.replay(isSameBody ? response : withoutBody(response));
  }

  private refusal(
    request: KeyedRequest,
    state: keyof typeof REFUSALS,
    { key, scope, tenant }: KeyName,
  ): Error {
    const [outcome, code] = REFUSALS[state];
    const error = keyError(code);
    this.emit(request, outcome);
    if (state === 'full' && request.scope instanceof HttpExchange) request.scope.wasRateLimited = true;
    if (state === 'other-caller')
      this.app.runtime.warnings.everyMinute(
        `other caller of ${this.handler.name}`,
        () =>
          `${this.place}: a key that one user or host name had used came from another, who was refused. ` +
          'If callers may choose the same keys, set scope to a function that tells them apart, or give forRoot a tenant.',
      );
    if (state === 'abandoned')
      this.app.reporter.alert(
        error,
        `${this.handler.name} with ${JSON.stringify({ key, scope, tenant })}, whose process died or stalled,`,
      );
    return error;
  }

  private emit({ scope }: KeyedRequest, outcome: KeyOutcome): void {
    const { name } = this.handler;
    this.app.runtime.events.emit<AppEvent>({
      type: 'idempotency',
      outcome,
      policy: name,
      operation: name,
      requestId: scope.id,
    });
  }
}
