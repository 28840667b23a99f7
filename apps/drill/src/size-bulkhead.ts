// `maxConcurrent: 'auto'` against no bulkhead and the best fixed limit of each phase. It fails if 'auto' misses a promise.
import { parseArgs } from 'node:util';
import type { Limit, PhaseScore } from './sizing/play-scene.js';
import { type Scene, SCENES } from './sizing/scenes.js';
import { playOnSockets, playVirtually } from './sizing/stages.js';

const { values } = parseArgs({
  options: {
    sockets: { type: 'boolean', default: false },
    scene: { type: 'string' },
    seeds: { type: 'string', default: '1' },
    limits: { type: 'string', default: '20,40,80,160,320,640' },
  },
});
const play = values.sockets ? playOnSockets : playVirtually;
const [seeds, limits] = [Number(values.seeds), values.limits.split(',').map(Number)];
const scenes = values.scene === undefined ? SCENES : [SCENES[Number(values.scene)]!];

async function meanScores(scene: Scene, limit: Limit): Promise<PhaseScore[]> {
  const runs: PhaseScore[][] = [];
  for (let seed = 1; seed <= seeds; seed++) runs.push(await play(scene, limit, seed));
  const mean = (index: number, field: keyof PhaseScore): number =>
    runs.reduce((sum, run) => sum + run[index]![field], 0) / seeds;
  return scene.phases.map((_, index) => ({
    timely: mean(index, 'timely'),
    medianMs: mean(index, 'medianMs'),
  }));
}

const cell = ({ timely, medianMs }: PhaseScore): string =>
  `${timely.toFixed(1)}${timely === 0 ? '' : ` (${medianMs.toFixed(0)} ms)`}`;

console.log("| Phase | No bulkhead | Best fixed limit | `'auto'` |\n| --- | --- | --- | --- |");
for (const scene of scenes) {
  const [none, auto] = [await meanScores(scene, 'none'), await meanScores(scene, 'auto')];
  const fixed: PhaseScore[][] = [];
  for (const limit of limits) fixed.push(await meanScores(scene, limit));

  for (const [index, { name, knownLoss = 0 }] of scene.phases.entries()) {
    if (name === undefined) continue;
    const shares = fixed.map((scores) => scores[index]!.timely);
    const best = shares.indexOf(Math.max(...shares));
    const ours = auto[index]!;
    console.log(
      `| ${name} | ${cell(none[index]!)} | ${limits[best]}: ${cell(fixed[best]![index]!)} | ${cell(ours)} |`,
    );
    if (ours.timely + knownLoss >= Math.max(0.9 * shares[best]!, none[index]!.timely - 2)) continue;
    console.error(`${name}: under 90% of the best fixed limit, or over 2 points behind no bulkhead.`);
    process.exitCode = 1;
  }
}
