import type { IncomingHttpHeaders } from 'node:http';
import { ForbiddenException, Inject, Injectable, Logger } from '@nestjs/common';
import { ApplicationException, currentRequestId, DeadLetters, FleetChannel } from '../../module/src/index.js';
import type { ActionResult, Resolution } from './api/payload.js';
import { type DashboardMessage, TOPIC } from './local/recorder.js';

/** What an operator can do from the page. */
@Injectable()
export class DashboardActions {
  private readonly logger = new Logger('Breakwater');

  constructor(
    @Inject(FleetChannel) private readonly channel: FleetChannel,
    @Inject(DeadLetters) private readonly letters: DeadLetters,
  ) {}

  async run(action: string, id: string, headers: IncomingHttpHeaders, body: unknown): Promise<ActionResult> {
    if (!isFromOwnPage(headers)) throw new ForbiddenException("Only the dashboard's own page may act");
    let isForAll = true;
    if (action === 'replay' || action === 'discard') await this.letters[action](id);
    else if (action === 'resolve') await this.resolve(id, body ?? {});
    else if ((action === 'force' || action === 'reset') && (await this.isCircuit(id)))
      isForAll = await this.setCircuit(id, action);
    else throw new ApplicationException('NOT_FOUND', 'There is no such action or circuit', { status: 404 });
    this.logger.warn(
      `An operator chose to ${action} ${JSON.stringify(id)} on the dashboard [request_id=${currentRequestId()}]`,
    );
    return { isForAll };
  }

  private async resolve(id: string, { diedAt, result }: Partial<Resolution>): Promise<void> {
    // Without a body parser the result would be lost.
    if (typeof diedAt !== 'string')
      throw new ApplicationException('BAD_REQUEST', 'Resolving needs a JSON body with diedAt', {
        status: 400,
      });
    if ((await this.letters.get(id))?.diedAt !== diedAt)
      throw new ApplicationException('CONFLICT', 'That dead letter has changed or is gone', { status: 409 });
    await this.letters.resolve(id, result);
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
