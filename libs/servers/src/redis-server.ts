import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { freePort } from './free-port.js';

/** A queue refuses a Redis without it. No test survives the machine, so none waits for the disk. */
const KEEPS_WRITES = ['--appendonly', 'yes', '--appendfsync', 'no'];
const SENTINEL_FILE = 'sentinel.conf';

/** A real `redis-server` from PATH, on a free loopback port, that can be killed, frozen and started again. */
export class RedisServer {
  private readonly directory = mkdtempSync(join(tmpdir(), 'breakwater-redis-'));
  private process: ChildProcess | undefined;

  private constructor(
    readonly port: number,
    private readonly flags: readonly string[],
    private readonly isSentinel = false,
  ) {}

  static async start(...flags: string[]): Promise<RedisServer> {
    const server = new RedisServer(await freePort(), flags);
    await server.restart();
    return server;
  }

  /** A Sentinel that monitors nothing yet. */
  static async startSentinel(): Promise<RedisServer> {
    const server = new RedisServer(await freePort(), [], true);
    writeFileSync(join(server.directory, SENTINEL_FILE), '');
    await server.restart();
    return server;
  }

  get url(): string {
    return `redis://127.0.0.1:${this.port}`;
  }

  async restart(): Promise<void> {
    const role = this.isSentinel ? [SENTINEL_FILE, '--sentinel'] : ['--save', '', ...KEEPS_WRITES];
    const flags = [...role, '--port', String(this.port), '--bind', '127.0.0.1', ...this.flags];
    const child = (this.process = spawn('redis-server', flags, {
      cwd: this.directory,
      stdio: ['ignore', 'pipe', 'inherit'],
    }));
    await once(child, 'spawn');
    for await (const line of createInterface(child.stdout)) {
      if (/Ready to accept connections|Sentinel ID is/.test(line)) return void child.stdout.resume();
    }
    throw new Error('redis-server ended before it was ready');
  }

  /** It keeps its connections, and answers nothing. */
  freeze(): void {
    this.process?.kill('SIGSTOP');
  }

  thaw(): void {
    this.process?.kill('SIGCONT');
  }

  async kill(): Promise<void> {
    const child = this.process;
    this.process = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.directory, { recursive: true, force: true });
  }
}
