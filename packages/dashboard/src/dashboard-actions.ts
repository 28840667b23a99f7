import type { IncomingHttpHeaders } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { ForbiddenException, Inject, Injectable, Logger } from '@nestjs/common';
import {
  ApplicationException,
  currentRequestId,
  type DeadLetter,
  DeadLetters,
  FleetChannel,
  ResilienceService,
} from '../../module/src/index.js';
import type { ActionResult, Resolution } from './api/payload.js';
import { rootCauseOf, truncate } from './local/error-text.js';
import { type DashboardMessage, TOPIC } from './local/recorder.js';

/** The page waits for 5 s. */
const ANSWER_WITHIN_MS = 3_000;
/** Each read waits for 3 s, so an action outlasts a short stall of the queue. */
const MAX_READS = 4;

export interface ActionRequest {
  readonly action: string;
  readonly id: string;
  /** That of the dead letter which the operator saw, or empty. */
  readonly diedAt: string;
  readonly body: unknown;
}

/** A result, with the HTTP status that it is sent with. */
type Answer = ActionResult & { readonly status: number };

const DONE: Answer = { outcome: 'done', status: 201, isForAll: true };
const refused = (status: number, reason: string): Answer => ({
  outcome: 'refused',
  status,
  reason,
  isForAll: false,
});
const unknown = (reason: string): Answer => ({ outcome: 'unknown', status: 202, reason, isForAll: true });

/** What an operator can do from the page. Each action is logged before it is tried, and again with its outcome. */
@Injectable()
export class DashboardActions {
  private readonly logger = new Logger('Breakwater');

  constructor(
    @Inject(FleetChannel) private readonly channel: FleetChannel,
    @Inject(DeadLetters) private readonly letters: DeadLetters,
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
  ) {}

  async run(request: ActionRequest, headers: IncomingHttpHeaders): Promise<Answer> {
    if (!isFromOwnPage(headers)) throw new ForbiddenException("Only the dashboard's own page may act");
    const perform = this.performerOf(request);
    if (!perform) return refused(404, 'There is no such action.');

    const what = `${request.action} ${JSON.stringify(truncate(request.id))} on the dashboard`;
    const tag = `[request_id=${currentRequestId()}]`;
    this.logger.warn(`An operator chose to ${what} ${tag}`);
    const answered = perform()
      .catch(answerTo)
      .then((answer) => {
        this.logger.warn(
          `The outcome of ${what}: ${answer.outcome}. ${answer.reason ? `${answer.reason} ` : ''}${tag}`,
        );
        return answer;
      });
    // The channel has limits of its own, after which it acts in this process alone.
    if (request.action === 'force' || request.action === 'reset') return answered;
    const late = unknown('It is taking long, and may yet happen.');
    return Promise.race([answered, sleep(ANSWER_WITHIN_MS, late, { ref: false })]);
  }

  private performerOf({ action, id, diedAt, body }: ActionRequest): (() => Promise<Answer>) | undefined {
    if (action === 'force' || action === 'reset') return () => this.actOnCircuit(id, action);
    if (action === 'replay' || action === 'discard')
      return () => this.actOnLetter(id, diedAt, () => this.letters[action](id));
    return action === 'resolve' ? () => this.resolve(id, body ?? {}) : undefined;
  }

  private async resolve(id: string, { diedAt, result }: Partial<Resolution>): Promise<Answer> {
    // Without a body parser the result would be lost.
    if (typeof diedAt !== 'string' || diedAt === '')
      return refused(400, 'Resolving needs a JSON body with diedAt, and the app needs its JSON body parser.');
    return this.actOnLetter(id, diedAt, () => this.letters.resolve(id, result));
  }

  private async actOnLetter(id: string, diedAt: string, act: () => Promise<void>): Promise<Answer> {
    let letter: DeadLetter | undefined;
    try {
      letter = await this.readLetter(id);
    } catch {
      return refused(503, 'The queue is not answering, so nothing was done.');
    }
    if (!letter) return this.explainMissing(id);
    // The operator's choice was for another failure. This one may be in doubt.
    if (diedAt && letter.diedAt !== diedAt)
      return refused(
        409,
        'Someone has already replayed or resolved it, and it has died again. Read it anew.',
      );
    try {
      await act();
      return DONE;
    } catch (error) {
      if (error instanceof ApplicationException && error.code === 'UNKNOWN_DEAD_LETTER')
        return this.explainMissing(id);
      throw error;
    }
  }

  private async readLetter(id: string): Promise<DeadLetter | undefined> {
    for (let reads = 1; ; reads++) {
      try {
        return await this.letters.get(id);
      } catch (error) {
        if (reads === MAX_READS) throw error;
      }
    }
  }

  private explainMissing(id: string): Promise<Answer> {
    return this.resilience.jobState(id).then(
      (state) =>
        refused(
          404,
          state
            ? 'Someone has already replayed or resolved it.'
            : 'It is no longer in the queue. Someone has already discarded it, or it has ended.',
        ),
      () => refused(404, 'Someone has already replayed, resolved or discarded it.'),
    );
  }

  private async actOnCircuit(name: string, change: 'force' | 'reset'): Promise<Answer> {
    if (!(await this.isCircuit(name))) return refused(404, 'No running process has that circuit.');
    const isForAll = await this.setCircuit(name, change);
    const isPartial = !isForAll && this.resilience.snapshot().store !== undefined;
    const reason = isPartial ? 'The store is away, so that is certain in one process only.' : undefined;
    return { ...DONE, isForAll, reason };
  }

  private async isCircuit(name: string): Promise<boolean> {
    const { live } = await this.channel.read();
    return live.some(({ snapshot }) => snapshot.circuits.some((circuit) => circuit.name === name));
  }

  private async setCircuit(name: string, change: 'force' | 'reset'): Promise<boolean> {
    // The time is sent first, so that no report has the forced circuit without its reason.
    if (change === 'force')
      await this.channel.send(TOPIC, { forced: { name, at: Date.now() } } satisfies DashboardMessage);
    return this.channel.setCircuit(name, change);
  }
}

/** Only a refusal of our own proves that nothing was done. A command that timed out may still be carried out. */
function answerTo(error: unknown): Answer {
  return error instanceof ApplicationException
    ? refused(error.status, `${error.message}.`)
    : unknown(`It may have happened, or may yet (${rootCauseOf(error)}).`);
}

/** No form can set the header. An app's CORS settings may let another site's script set it, so the origin must match too. */
function isFromOwnPage({
  origin,
  host,
  'sec-fetch-site': site,
  'x-breakwater-action': mark,
}: IncomingHttpHeaders): boolean {
  if (mark === undefined) return false;
  if (site !== undefined) return site === 'same-origin';
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === host);
}
