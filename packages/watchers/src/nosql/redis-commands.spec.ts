import { expect, it } from '@jest/globals';
import { commandTraits } from './redis-commands.js';

it.each([
  ['GET', { isPlainRead: true, isBlocking: false, statement: { kind: 'read' } }],
  ['xread', { isPlainRead: false, isBlocking: true, statement: { kind: 'read' } }],
  ['blmove', { isPlainRead: false, isBlocking: true, statement: { kind: 'write' } }],
  ['bzmpop', { isPlainRead: false, isBlocking: true, statement: { kind: 'write' } }],
  ['bitcount', { isPlainRead: true, isBlocking: false, statement: { kind: 'read' } }],
  ['my.own', { isPlainRead: false, isBlocking: false, statement: { kind: 'write', seen: 'a command' } }],
])('knows what %s does', (name, traits) => {
  expect(commandTraits.get(name)).toMatchObject(traits);
});
