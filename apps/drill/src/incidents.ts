// Seven incidents on a virtual clock. It prints a table, and fails if our defaults miss a promise.
import { type Incident, INCIDENTS } from './virtual/incidents.js';
import type { Score } from './virtual/play.js';
import { meanScore, RATES } from './virtual/scores.js';
import { SUBJECTS } from './virtual/subjects.js';

const subjects = process.argv.includes('--no-peers') ? ['none', 'breakwater'] : Object.keys(SUBJECTS);

function shortfallOf(
  { seconds, errors = 1, capacity }: Incident,
  perSecond: number,
  ours: Score,
  none: Score,
): string | undefined {
  if (ours.good < none.good - 4) return 'over 4 points behind no protection';
  if ((errors < 1 || capacity) && ours.good <= none.good) return 'not ahead of no protection';
  return seconds >= 300 && perSecond >= 20 && ours.load >= 5 ? 'too much load in a long outage' : undefined;
}

console.log(
  `| Incident | Calls a second | ${subjects.join(' | ')} |\n|${' --- |'.repeat(subjects.length + 2)}`,
);
for (const [name, incident] of Object.entries(INCIDENTS)) {
  for (const perSecond of RATES) {
    const scores: Score[] = [];
    for (const subject of subjects) scores.push(await meanScore(subject, incident, perSecond));
    const cells = scores.map(({ good, load }) => `${good.toFixed(0)} (${load.toFixed(0)})`);
    console.log(`| ${name} | ${perSecond} | ${cells.join(' | ')} |`);
    const shortfall = shortfallOf(incident, perSecond, scores[1]!, scores[0]!);
    if (!shortfall) continue;
    console.error(`${name} at ${perSecond} a second: ${shortfall}.`);
    process.exitCode = 1;
  }
}
