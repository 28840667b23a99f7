import { writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { runApp } from './app.mjs';

it('runs the app', async () => {
  const report = await runApp(JSON.parse(process.env.SERVERS));
  writeFileSync(process.env.REPORT, JSON.stringify(report));
  expect(report).toHaveProperty('retried');
}, 60_000);
