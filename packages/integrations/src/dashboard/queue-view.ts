import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache/raw';
import { type DeadLetter, DeadLetters, ResilienceService } from '../../../nest/src/index.js';

const PAGE_SIZE = 20;
const FRESH_FOR_MS = 3_000;
const PATIENCE_MS = 200;
const MAX_VIEWS = 20;

interface View {
  shown: object;
  askedAt: number;
}

/** What the page shows of the queue. A slow queue holds up no other part of the page. */
@Injectable()
export class QueueView {
  /** By search and page, so that several operators do not undo each other's. */
  private readonly views = new LRUCache<string, View>({ max: MAX_VIEWS });
  /** Asked once, since a snapshot walks every circuit and pool. */
  private hasQueue: boolean | undefined;

  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(DeadLetters) private readonly deadLetters: DeadLetters,
  ) {}

  async read(search: string, page: number): Promise<object | undefined> {
    this.hasQueue ??= this.resilience.snapshot().hasQueue;
    if (!this.hasQueue) return undefined;
    const key = `${page} ${search}`;
    const view = this.views.get(key) ?? { shown: { problem: 'Asking the queue…' }, askedAt: -Infinity };
    this.views.set(key, view);
    if (performance.now() - view.askedAt > FRESH_FOR_MS)
      await Promise.race([
        this.refresh(view, search, page * PAGE_SIZE),
        sleep(PATIENCE_MS, undefined, { ref: false }),
      ]);
    return view.shown;
  }

  /** After an action, so that the page shows its effect at once. */
  expire(): void {
    for (const view of this.views.values()) view.askedAt = -Infinity;
  }

  private async refresh(view: View, search: string, offset: number): Promise<void> {
    const { deadLetters, resilience } = this;
    view.askedAt = Infinity;
    try {
      const [count, backlog, letters] = await Promise.all([
        deadLetters.count(),
        resilience.countBacklog(),
        search ? this.search(search) : deadLetters.list({ offset, limit: PAGE_SIZE }),
      ]);
      view.shown = { count, backlog, offset, rows: letters.map(rowOf) };
    } catch {
      view.shown = { isAway: true, problem: 'The queue is not answering.' };
    }
    view.askedAt = performance.now();
  }

  private async search(id: string): Promise<DeadLetter[]> {
    const letter = await this.deadLetters.get(id);
    return letter ? [letter] : this.deadLetters.list({ requestId: id, limit: PAGE_SIZE });
  }
}

/** Field by field, so that no input or result can reach the page. */
function rowOf({
  id,
  name,
  step,
  diedAt,
  requestId,
  mayHaveHappened,
  reason,
  error: { code, message },
}: DeadLetter): object {
  return { id, name, step, diedAt, requestId, mayHaveHappened, reason, code, message };
}
