import type { DashboardData, DependencyCard } from '../src/api/payload.js';
import { circuitText, count, duration, plural, protectionText, shortList } from './format.js';
import { leftText, sum } from './incident-text.js';
import type { Tone } from './view.js';

/** A queue that is keeping up has a few jobs in it too. */
const LONG_BACKLOG = 50;
const LONG_WAIT_MS = 2_000;
/** The headline names a stopped process for this long. The list of processes keeps it for longer. */
const RECENTLY_GONE_MS = 60_000;
/** The headline names an outage for this long after its end, and its waiting jobs until they are done. */
const RECENTLY_OVER_MS = 3_600_000;

/** The page's headline, or one part of it. */
export type Summary = readonly [tone: Tone, text: string];

function describeFailing(card: DependencyCard, isFleet: boolean): string {
  const { name, circuit, failingIn, processes } = card;
  const what = circuit && circuit !== 'closed' ? `${name}: ${circuitText(card)}` : `${name} is failing`;
  if (!isFleet || (processes > 1 && failingIn.length === processes)) return what;
  return `${what} in ${failingIn.length === 1 ? failingIn[0] : `${failingIn.length} of ${processes} processes`}`;
}

function* problemsIn(data: DashboardData): Generator<Summary> {
  const { dependencies, processes, gone, shed, faultyAnswers, outbox, consumers, deadLetters } = data;
  const failing = dependencies.filter(({ tone }) => tone !== 'good');
  const failingTexts = failing.map((card) => describeFailing(card, processes.length > 1));
  const serverErrors = faultyAnswers.map(({ what, times }) => `${what}, ${count(times)} times in 30 s`);
  const protections = (data.protections ?? []).map(
    ({ address, action, times }) => `${address}: ${protectionText(action, times)} in 30 s`,
  );
  const recentlyGone = gone.filter(({ ageMs }) => ageMs < RECENTLY_GONE_MS).map(({ name }) => name);

  if (failing[0]) yield [failing[0].tone, shortList(failingTexts, ' · ')];
  if (shed > 0) yield ['bad', `${plural(shed, 'request')} shed in 30 s`];
  if (serverErrors.length > 0) yield ['bad', shortList(serverErrors, ' · ')];
  if (protections.length > 0) yield ['warn', shortList(protections, ' · ')];
  if (recentlyGone.length > 0) yield ['warn', `${shortList(recentlyGone)} stopped reporting`];
  if (deadLetters?.count) yield ['bad', plural(deadLetters.count, 'dead letter')];
  if (deadLetters?.isAway) yield ['warn', 'the queue is not answering'];
  if (outbox && outbox.oldestMs > LONG_WAIT_MS)
    yield [
      'warn',
      `${plural(outbox.backlog, 'job')} in the outbox, the oldest for ${duration(outbox.oldestMs)}`,
    ];
  for (const { name, stopped } of consumers)
    if (stopped) yield ['bad', `the consumer of ${name} has stopped`];
  for (const { name, held } of consumers)
    if (held > 0) yield ['warn', `${plural(held, 'event')} of ${name} held`];
  if (data.isCutOff)
    yield ['warn', 'The store is away: this page shows one process only, and limits are local'];
  else if (data.store === 'down') yield ['warn', 'The store is slow or away, so limits are local'];
  for (const name of data.faults) yield ['warn', `a fault is injected into ${name}`];
}

/** What the outages that are over have cost, and have left. Dead letters have their own part of the headline. */
function* aftermathOf({ incidents, dependencies }: DashboardData): Generator<Summary> {
  const { rows = [], now = 0 } = incidents ?? {};
  const over = rows.filter(({ endedAt }) => endedAt !== undefined);
  const recent = over.filter(({ endedAt }) => now - endedAt! < RECENTLY_OVER_MS);
  const failed = sum(recent.map(({ failedRequests }) => failedRequests));
  const left = [leftText(recent, ['failedCompensation', 'unknownOutcome']), leftText(over, ['waitingJob'])]
    .filter(Boolean)
    .join(', ');
  // During an outage the headline is long enough.
  if (failed > 0 && over.length === rows.length && dependencies.every(({ tone }) => tone === 'good'))
    yield ['warn', `${plural(recent.length, 'outage')} in the last hour cost ${plural(failed, 'request')}`];
  if (left) yield ['warn', `left to mend: ${left}`];
}

export function summaryOf(data: DashboardData): Summary {
  const problems = [...problemsIn(data)];
  const backlog = data.deadLetters?.backlog ?? 0;
  if (backlog >= (problems.length > 0 ? 1 : LONG_BACKLOG))
    problems.push(['warn', `${plural(backlog, 'job')} in the queue`]);

  const hasGuards = data.dependencies.length > 0 || data.systems.some(({ protection }) => protection);
  if (problems.length === 0)
    problems.push(['good', hasGuards ? 'No dependency is failing' : 'No guarded methods']);
  problems.push(...aftermathOf(data));
  return [
    (['bad', 'warn'] as const).find((worst) => problems.some(([tone]) => tone === worst)) ?? 'good',
    problems.map(([, text]) => text).join(' · '),
  ];
}
