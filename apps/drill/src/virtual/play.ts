import { UpstreamException } from 'nestjs-breakwater/core';
import type { Incident } from './incidents.js';
import { SUBJECTS } from './subjects.js';
import { inVirtualTime } from './virtual-time.js';

const BEFORE_MS = 10_000;
const AFTER_MS = 60_000;
const GOOD_WITHIN_MS = 5_000;
const ANSWER_MS = 20;
/** What a healthy dependency can serve, as a multiple of its usual load. */
const USUAL_CAPACITY = 2;

/** Both in percent of the calls that were made. */
export interface Score {
  /** Successes within 5 s, over the incident and the next 60 s. */
  readonly good: number;
  /** Requests that the dependency got during the incident. */
  readonly load: number;
}

/** Plays one incident against one subject, on a virtual clock and with seeded chance. */
export function play(subject: string, incident: Incident, perSecond: number, seed: number): Promise<Score> {
  return inVirtualTime(seed, async (runUntil) => {
    const endsAt = BEFORE_MS + incident.seconds * 1_000;
    const dependency = new Dependency(incident, perSecond, endsAt);
    const call = SUBJECTS[subject]!(() => dependency.send());

    let [calls, good] = [0, 0];
    for (let at = 0; at < endsAt + AFTER_MS; at += 1_000 / perSecond) {
      await runUntil(at);
      const counts = Number(at >= BEFORE_MS);
      calls += counts;
      void call().then(
        () => (good += Date.now() - at <= GOOD_WITHIN_MS ? counts : 0),
        () => undefined,
      );
    }
    await runUntil(Date.now() + GOOD_WITHIN_MS);
    return { good: (100 * good) / calls, load: (100 * dependency.requests) / (incident.seconds * perSecond) };
  });
}

class Dependency {
  requests = 0;
  /** When it will have served all that it has queued. */
  private freeAt = 0;
  private readonly outage = UpstreamException.fromResponse({ status: 503, headers: new Headers() });

  constructor(
    private readonly incident: Incident,
    private readonly perSecond: number,
    private readonly endsAt: number,
  ) {}

  send(): Promise<void> {
    const { errors = 0, hangs, capacity } = this.incident;
    const isIll = this.isIllAt(Date.now());
    if (isIll) this.requests += 1;
    const fails = isIll && Math.random() < errors;
    return new Promise((resolve, reject) => {
      if (isIll && hangs) return;
      setTimeout(
        () => (fails ? reject(this.outage) : resolve()),
        capacity ? this.queue(capacity) : ANSWER_MS,
      );
    });
  }

  private queue(capacity: number): number {
    const startsAt = Math.max(Date.now(), this.freeAt);
    this.freeAt = startsAt + 1_000 / this.perSecond / (this.isIllAt(startsAt) ? capacity : USUAL_CAPACITY);
    return Math.round(startsAt - Date.now()) + ANSWER_MS;
  }

  private isIllAt(at: number): boolean {
    return at >= BEFORE_MS && at < this.endsAt;
  }
}
