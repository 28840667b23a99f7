import { spawn } from 'node:child_process';
import { resolve } from 'node:path';
import Redis from 'ioredis';

/** A Redis server on a socket file, which ends with this process, and a client of it. */
export async function startRedis() {
  const path = resolve(`redis-${process.pid}.sock`);
  const server = spawn('redis-server', ['--port', '0', '--unixsocket', path, '--appendonly', 'yes'], {
    stdio: 'ignore',
  });
  process.on('exit', () => server.kill('SIGKILL'));
  server.unref();
  const redis = new Redis(path).on('error', () => undefined);
  await redis.ping();
  return { path, redis, stop: () => redis.disconnect() };
}
