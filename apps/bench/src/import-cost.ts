import { execFileSync } from 'node:child_process';
import { percentile } from '../../../libs/load/src/index.js';

const RUNS = 21;

/** The CPU time of each import, in a new process: Nest first, as an app would, and then the package. */
const scriptFor = (load: string): string => `
  const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
  const before = cpuMs();
  ${load}('reflect-metadata'); ${load}('@nestjs/common'); ${load}('@nestjs/core');
  const between = cpuMs();
  ${load}('nestjs-breakwater');
  console.log((cpuMs() - between) / (between - before));`;

export function compareImport(): void {
  for (const [type, load] of [
    ['module', 'await import'],
    ['commonjs', 'require'],
  ] as const) {
    const args = ['--no-warnings', `--input-type=${type}`, '--eval', scriptFor(load)];
    const shares = Array.from({ length: RUNS }, () =>
      Number(execFileSync(process.execPath, args, { encoding: 'utf8' })),
    );
    console.log(
      `By ${load}, the package takes ${Math.round(100 * percentile(shares, 0.5))}% of the CPU time of Nest.`,
    );
  }
}
