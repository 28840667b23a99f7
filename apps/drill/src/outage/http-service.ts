// An HTTP service in a process of its own, so that it can be killed and frozen. It reports each POST that arrives.
import { createServer } from 'node:http';

const WORK_MS = 20;

const server = createServer(({ method, url = '' }, response) => {
  if (method === 'POST') process.send!(url.slice(1));
  setTimeout(() => response.end('{}'), WORK_MS);
});
process.once('message', () => server.listen(Number(process.argv[2]), '127.0.0.1', () => process.send!(true)));
process.on('disconnect', () => process.exit());
