import { once } from 'node:events';
import { createServer } from 'node:http';

const BEFORE_THE_WORK = ['reset', '429', '503'];

/** Records the effect of each POST, and has the fault that the request names. */
export async function startUpstream() {
  const [effects, stalled] = [[], new Set()];
  let resume;
  const resumed = new Promise((resolve) => (resume = resolve));
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const { fault, effect } = Object.fromEntries(new URL(request.url, 'http://upstream').searchParams);
    if (request.method === 'POST' && !BEFORE_THE_WORK.includes(fault)) effects.push(effect);
    if (fault === 'stall') {
      stalled.add(effect.split('/')[0]);
      await resumed;
    }
    if (fault === 'reset' || fault === 'answer lost') request.socket.resetAndDestroy();
    else response.writeHead(Number.parseInt(fault) || 200).end();
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4_096 }), 'listening');
  const stop = () => server.close().closeAllConnections();
  return { port: server.address().port, effects, stalled, resume, stop };
}
