import { readFileSync } from 'node:fs';

export { revive } from './revive.mjs';

export const CANARY = 's3cr3t-CANARY';
export const cases = JSON.parse(readFileSync(new URL('cases.json', import.meta.url), 'utf8'));
