import { Agent } from 'node:http';
import type { ClientAdapter } from '../adapter/client-adapter.js';
import { HttpDials } from './http-dials.js';
import { canRedial } from './redial.js';

const anyDial = (): boolean => true;

/** Holds the refused connections of node:http and node:https, and so of axios, got and most SDKs. */
export const nodeHttpAdapter: ClientAdapter = (protection) => ({
  name: 'http',
  start(watch) {
    if (!canRedial()) return protection.noteUnsupported('http');
    const dials = HttpDials.of(protection);
    dials.start(watch);
    // A mock's agent opens no socket here, and an agent that tunnels opens its own later. Both are left alone.
    watch.wrap(Agent.prototype, 'createSocket', (agent, args, createSocket) => {
      dials.expected = anyDial;
      try {
        return createSocket.apply(agent, args);
      } finally {
        dials.expected = undefined;
      }
    });
  },
});
