import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Sample {
  /** When it was due, from the start of the run. */
  readonly dueMs: number;
  /** From then until the whole answer. */
  readonly latencyMs: number;
  /** 0 if there was no answer. */
  readonly status: number;
  readonly body: string;
}

export interface Target {
  readonly path: string;
  readonly method?: string;
}

/** Sends a bounded load to a port on loopback, over a bounded pool of kept-alive connections. */
export class Load {
  private readonly agent: Agent;

  constructor(
    private readonly port: number,
    readonly connections: number,
  ) {
    // First in, first out uses every connection in turn, which keeps them all warm.
    this.agent = new Agent({
      keepAlive: true,
      maxSockets: connections,
      maxFreeSockets: connections,
      scheduling: 'fifo',
    });
  }

  send({ path, method }: Target): Promise<Pick<Sample, 'status' | 'body'>> {
    return new Promise((resolve) => {
      const failed = (): void => resolve({ status: 0, body: '' });
      request({ host: '127.0.0.1', port: this.port, path, method, agent: this.agent }, (response) => {
        text(response).then((body) => resolve({ status: response.statusCode ?? 0, body }), failed);
      })
        .on('error', failed)
        .end();
    });
  }

  /** Requests come at a fixed rate, however slow the answers are, as they do from real users. */
  async atRate(
    perSecond: number,
    seconds: number,
    targetOf: (index: number) => Target,
    graceMs: number,
  ): Promise<Sample[]> {
    const start = performance.now();
    const samples: Sample[] = [];
    const answers: Promise<unknown>[] = [];
    for (let index = 0; index < perSecond * seconds; index++) {
      const dueMs = (index * 1_000) / perSecond;
      if (dueMs > performance.now() - start) await sleep(dueMs - (performance.now() - start));
      samples[index] = { dueMs, latencyMs: Infinity, status: 0, body: '' };
      answers.push(
        this.send(targetOf(index)).then(
          (answer) => (samples[index] = { dueMs, latencyMs: performance.now() - start - dueMs, ...answer }),
        ),
      );
    }
    await Promise.race([Promise.all(answers), sleep(graceMs, undefined, { ref: false })]);
    return [...samples];
  }

  /** Each of `clients` sends its next request as soon as it has an answer. Returns the 200s per second. */
  async flatOut(clients: number, seconds: number, target: Target): Promise<number> {
    const start = performance.now();
    let good = 0;
    const client = async (): Promise<void> => {
      while (performance.now() - start < seconds * 1_000)
        if ((await this.send(target)).status === 200) good += 1;
    };
    await Promise.all(Array.from({ length: clients }, client));
    return (good * 1_000) / (performance.now() - start);
  }

  close(): void {
    this.agent.destroy();
  }
}

export function percentile(values: readonly number[], share: number): number {
  return (
    values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))] ??
    Number.NaN
  );
}
