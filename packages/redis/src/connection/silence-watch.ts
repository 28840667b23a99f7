import type { Cluster, Redis } from 'ioredis';
import { runInScope } from '../../../core/src/internal.js';

const TICK_MS = 1_000;
/** Silence is counted in ticks: a stall of our own event loop is one tick, and so is not blamed on Redis. */
const MAX_SILENT_TICKS = 30;
export const MAX_SILENCE_MS = MAX_SILENT_TICKS * TICK_MS;

/** The error of a command that was sent on a connection that went silent. The command may have run. */
export class SilentConnectionError extends Error {
  override readonly name = 'SilentConnectionError';

  constructor() {
    super(`Redis was silent for ${MAX_SILENCE_MS / 1_000} s, so the connection is replaced`);
  }
}

interface Silence {
  readonly socket: unknown;
  readonly bytesRead: number | undefined;
  readonly ticks: number;
}

/** A cluster has one connection for each of its nodes. */
const nodesOf = (client: Redis | Cluster): Redis[] => ('nodes' in client ? client.nodes() : [client]);

const isReplyDue = ({ status, commandQueue }: Redis): boolean =>
  status === 'connecting' || ((status === 'connect' || status === 'ready') && commandQueue?.length > 0);

/** Finds the connections on which a reply is due and nothing has arrived for 30 s. It sends nothing itself. */
export class SilenceWatch {
  private timer: NodeJS.Timeout | undefined;
  private silences = new Map<Redis, Silence>();

  constructor(
    /** The clients to watch now. When there are none, the watch stops until it is started again. */
    private readonly clients: () => readonly (Redis | Cluster)[],
    private readonly onSilent: (node: Redis) => void,
  ) {}

  start(): void {
    this.timer ??= runInScope(undefined, () => setInterval(() => this.tick(), TICK_MS).unref());
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.silences.clear();
  }

  private tick(): void {
    const clients = this.clients();
    if (clients.length === 0) return this.stop();

    const earlier = this.silences;
    this.silences = new Map();
    for (const node of clients.flatMap(nodesOf).filter(isReplyDue)) {
      const socket = node.stream as Redis['stream'] | undefined;
      const bytesRead = socket?.bytesRead;
      const last = earlier.get(node);
      const ticks = last && last.socket === socket && last.bytesRead === bytesRead ? last.ticks + 1 : 0;
      if (ticks < MAX_SILENT_TICKS) this.silences.set(node, { socket, bytesRead, ticks });
      else this.onSilent(node);
    }
  }
}
