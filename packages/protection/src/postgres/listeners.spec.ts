import { EventEmitter } from 'node:events';
import { expect, it } from '@jest/globals';
import { divert } from './listeners.js';

it('keeps an event from the earlier listeners, and puts them back as they were, ahead of later ones', () => {
  const heard = [];
  const listener = (name) => (value) => heard.push(`${name} ${value}`);
  const emitter = new EventEmitter().once('end', listener('once')).on('end', listener('always'));

  const stop = divert(emitter, 'end', listener('ours'));
  emitter.emit('end', 1);
  emitter.on('end', listener('later'));
  stop();
  emitter.emit('end', 2);
  emitter.emit('end', 3);

  expect(heard).toEqual(['ours 1', 'once 2', 'always 2', 'later 2', 'always 3', 'later 3']);
});
