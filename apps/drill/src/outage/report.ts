import type { DependencyName } from './clients.js';
import { type Played, type Score, VARIANTS } from './play-scene.js';

const NAMES: Record<DependencyName, string> = {
  postgres: 'PostgreSQL',
  mariadb: 'MariaDB',
  redis: 'Redis',
  http: 'HTTP',
};
const MAX_POINTS_BEHIND = 2;
const SHORT_RESTART_MS = 3_000;

const notGood = ({ late, failed, unanswered }: Score): number => late + failed + unanswered;
const percent = (count: number, score: Score): number => (100 * count) / (score.good + notGood(score));

export function titleOf({ dependency, scene, outageMs }: Played): string {
  const length = scene === 'failover' ? '' : ` of ${(outageMs / 1_000).toFixed(1)} s`;
  return `${NAMES[dependency]}, ${scene.replace('long-', '')}${length}`;
}

export function tableOf(played: readonly Played[]): string {
  const cell = (score: Score): string =>
    [score.good, score.late, score.failed, score.unanswered]
      .map((count) => +percent(count, score).toFixed(1))
      .join(' / ') + (score.failedButMade > 0 ? ` (${score.failedButMade})` : '');
  const rows = played.map((each) => [
    titleOf(each),
    ...VARIANTS.map((variant) => cell(each.scores[variant])),
  ]);
  return [
    'Good (a success within 5 s) / late / failed / unanswered requests, in percent. In brackets: writes that were made, but answered with an error.\n',
    "| Outage | The app alone | With the drivers' timeouts | With `protectClients` |",
    '| --- | --- | --- | --- |',
    ...rows.map((row) => `| ${row.join(' | ')} |`),
  ].join('\n');
}

/** The targets that protection missed in this scene. */
export function missesOf({ scene, outageMs, scores: { alone, protected: ours } }: Played): string[] {
  const isRestart = scene === 'restart';
  const checks: [isMissed: boolean, message: string][] = [
    [
      percent(alone.good - ours.good, ours) > MAX_POINTS_BEHIND,
      `good responses are over ${MAX_POINTS_BEHIND} points below the app alone`,
    ],
    [isRestart && outageMs >= SHORT_RESTART_MS, 'the machine was too slow for a restart of under 3 s'],
    [
      isRestart && notGood(ours) > notGood(alone) / 10,
      `${notGood(ours)} requests were not good, against ${notGood(alone)} for the app alone`,
    ],
    [ours.wrong > 0, `${ours.wrong} writes were made twice, or lost`],
    // A server that stops between a commit and its reply does this to any app.
    [
      scene === 'freeze' && ours.failedButMade > 0,
      `${ours.failedButMade} writes were made, but answered with an error`,
    ],
  ];
  return checks.filter(([isMissed]) => isMissed).map(([, message]) => message);
}
