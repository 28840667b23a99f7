import { ask, type Child, withChildren } from '../../../../libs/load/src/child.js';
import { medianOfTurns } from '../turns.js';
import { SCENARIOS } from './scenarios.js';

const CONTESTANT = new URL('contestant.js', import.meta.url);
const LIBRARIES = ['bare', 'breakwater', 'cockatiel', 'opossum'];
const ROUNDS = 7;

async function takeTurn({ greeting: takesPart, child }: Child<boolean>): Promise<number> {
  return takesPart ? ask(child) : Number.NaN;
}

export async function compareCalls(): Promise<void> {
  console.log('\nCPU time per call, less a bare call. A ratio above 1 means that Breakwater is cheaper.');
  const rows: Record<string, object> = {};
  for (const title of Object.keys(SCENARIOS)) {
    console.log(`  ${title}…`);
    const [bare = 0, ...costs] = await withChildren<boolean, number[]>(
      CONTESTANT,
      LIBRARIES.map((library) => [library, title]),
      (contestants) => medianOfTurns(contestants, ROUNDS, takeTurn),
    );
    const [ours = 0, cockatiel = 0, opossum = 0] = costs.map((cost) => cost - bare);
    const ratio = (peer: number): number | string => (Number.isNaN(peer) ? '-' : +(peer / ours).toFixed(2));
    rows[title] = { 'ours, ns': Math.round(ours), cockatiel: ratio(cockatiel), opossum: ratio(opossum) };
  }
  console.table(rows);
}
