// Each entry of the built package, loaded alone in a new process.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';

const { exports, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.keys(exports).filter((entry) => entry !== './package.json');
const nameOf = (entry) => `nestjs-breakwater${entry.slice(1)}`;
const evaluate = (code) =>
  JSON.parse(execFileSync(process.execPath, ['--no-warnings', '-e', code], { encoding: 'utf8' }));

it.each(entries)('%s has the same public names as before, in both formats', (entry) => {
  const print = 'console.log(JSON.stringify(Object.keys(entry).sort()))';
  const names = evaluate(`import('${nameOf(entry)}').then((entry) => ${print})`);
  expect(evaluate(`const entry = require('${nameOf(entry)}'); ${print}`)).toEqual(names);
  expect(names.join(' ')).toMatchSnapshot();
});

const NEST = ['@nestjs/common', '@nestjs/core', 'reflect-metadata', 'rxjs'];

it.each([
  ['./core', []],
  ['./http', []],
  ['./redis', []],
  ['.', NEST],
  ['./tools', NEST],
])('%s needs no other peers than %j', (entry, allowed) => {
  const loaded = evaluate(
    `require('${nameOf(entry)}'); console.log(JSON.stringify(Object.keys(require.cache)))`,
  );
  const others = Object.keys(peerDependencies).filter((peer) => !allowed.includes(peer));
  expect(others.filter((peer) => loaded.some((path) => path.includes(`/node_modules/${peer}/`)))).toEqual([]);
  expect(loaded).toContainEqual(expect.stringContaining('/dist/cjs/breakwater-core.js'));
});
