import type { IncomingHttpHeaders } from 'node:http';
import { ForbiddenException, Inject, Injectable, Logger } from '@nestjs/common';
import {
  ApplicationException,
  currentRequestId,
  DeadLetters,
  ResilienceService,
} from '../../../nest/src/index.js';
import { QueueView } from './queue-view.js';

/** What an operator can do from the page. */
@Injectable()
export class DashboardActions {
  private readonly logger = new Logger('Breakwater');

  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(DeadLetters) private readonly letters: DeadLetters,
    @Inject(QueueView) private readonly queue: QueueView,
  ) {}

  async run(action: string, id: string, headers: IncomingHttpHeaders): Promise<void> {
    if (!isFromOwnPage(headers)) throw new ForbiddenException("Only the dashboard's own page may act");
    const isCircuit = this.resilience.snapshot().circuits.some(({ name }) => name === id);
    if (action === 'replay' || action === 'discard') await this.letters[action](id);
    else if (action === 'force' && isCircuit) this.resilience.breaker(id).forceOpen();
    else if (action === 'reset' && isCircuit) this.resilience.breaker(id).reset();
    else throw new ApplicationException('NOT_FOUND', 'There is no such action or circuit', { status: 404 });
    this.queue.expire();
    this.logger.warn(
      `An operator chose to ${action} ${JSON.stringify(id)} on the dashboard [request_id=${currentRequestId()}]`,
    );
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
