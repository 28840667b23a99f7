import { createInterface } from 'node:readline';
import { kill, launch, type RunningServer } from './server-process.js';

/** librdkafka's mock cluster, which speaks Kafka's protocol and has consumer groups. */
export async function startKafka(): Promise<RunningServer> {
  const args = ['-b', 'mock', '-X', 'test.mock.num.brokers=1', '-C', '-t', 'keep-running'];
  const server = launch('kcat', args, {}, 'pipe');
  for await (const line of createInterface(server.stderr!)) {
    const [, port] = /replaced with 127\.0\.0\.1:(\d+)/.exec(line) ?? [];
    if (!port) continue;
    server.stderr!.resume();
    return { port: Number(port), stop: () => kill(server) };
  }
  throw new Error('kcat did not start a mock cluster');
}
