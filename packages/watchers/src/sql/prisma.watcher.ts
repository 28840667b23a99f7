import { InfrastructureException } from '../../../errors/src/index.js';
import { classifyFully } from '../../../errors/src/internal.js';
import {
  BEGIN,
  COMMIT,
  type TransactionDamage,
  isWriting,
  type StepMarker,
  mayHaveRun,
  READ,
  ROLLBACK,
  Session,
  type Statement,
} from '../../../ledger/src/internal.js';
import { isObject, type Method, read, readText } from '../../../platform/src/internal.js';
import { CLOSING, CONNECTING, CONNECTION_WAIT } from '../base/connection-steps.js';
import { reportingThrow, type Outcome, whenSettled } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { ImplicitTransaction } from './implicit-transaction.js';
import { SqlReader } from './parser/read-sql.js';

const MAJORS = [6, 7] as const;
const READS = /^(find(Unique|First)(OrThrow)?|findMany|findRaw|count|aggregate|groupBy)$/;

/**
 * Prisma batches requests, and runs them in the context of the first, so it is watched above its engine or adapter.
 * Each generated client is a class of its own, but all share the classes of their parts.
 */
export const prismaWatcher: Watcher = {
  name: 'prisma',
  inspect: watchClient,
  files: [
    {
      package: '@prisma/client',
      majors: MAJORS,
      path: /\/runtime\/client\.m?js$/,
      esmPaths: ['runtime/client.mjs'],
      mayBeCopied: true,
      watch: (exports, watch) => watchClient(emptyClient(exports), watch),
    },
  ],
};

/** A client with no schema and no database, which is never started. */
function emptyClient(runtime: unknown): object {
  const classFor = read(runtime, 'getPrismaClient') as (config: object) => new (options: object) => object;
  const Client = classFor({
    runtimeDataModel: { models: {}, enums: {}, types: {} },
    parameterizationSchema: { strings: [], graph: 'AAAA' },
    previewFeatures: [],
    activeProvider: 'postgresql',
    inlineSchema: '',
    compilerWasm: {},
  });
  return new Client({ adapter: { provider: 'postgres', adapterName: 'none' } });
}

function watchClient(client: object, watch: Watch): void {
  if (!Object.hasOwn(client, '_requestHandler')) return;
  const major = Number.parseInt(readText(client, '_clientVersion') ?? '');
  if (!(major >= MAJORS[0] && major <= MAJORS[1])) return;
  const prisma = watch.stateOf(Prisma);
  const [handler, engine] = ['_requestHandler', '_engine'].map((part): unknown =>
    Object.getPrototypeOf(read(client, part)),
  );
  watch.wrap(handler, 'request', (...call) => prisma.request(...call));
  watch.wrap(engine, 'transaction', (...call) => prisma.control(...call));
  watch.wrapAsStep(engine, 'start', CONNECTING, 'connecting');
  watch.wrapAsStep(engine, 'stop', CLOSING, 'closing');
}

/** An interactive transaction, with those nested in it. */
interface Interactive {
  readonly session: Session;
  depth: number;
}

/** A missing row is found by Prisma itself. Any error of the database may have ended the transaction. */
function damageOf(error: unknown): TransactionDamage {
  const { category, delivery } = classifyFully(error);
  return category === 'missing-row' || delivery === 'not-sent' ? 'none' : 'broken';
}

/** An error that proves that nothing was written, for the ledger, in place of one that does not. */
const notCommitted = (): Error =>
  new InfrastructureException('NOT_COMMITTED', 'No COMMIT was sent', { delivery: 'rejected' });

/** The requests of one `$transaction([…])`. */
interface Batch {
  readonly implicit: ImplicitTransaction;
  readonly outcomes: Outcome[];
  readonly errors: unknown[];
}

class Prisma {
  private readonly readers = {
    postgres: new SqlReader('postgres'),
    mysql: new SqlReader('mysql'),
    sqlite: new SqlReader('sqlite'),
  };
  /** By id, until its COMMIT or ROLLBACK. */
  private readonly transactions = new Map<unknown, Interactive>();
  /** By the lock that the requests of one `$transaction([…])` share. */
  private readonly batches = new WeakMap<object, Batch>();
  private tick: { requests: number } | undefined;

  constructor(private readonly watch: Watch) {}

  request(handler: object, args: unknown[], request: Method<object>): unknown {
    const [params] = args;
    const isInteractive = read(params, 'transaction', 'kind') === 'itx';
    const open = isInteractive ? this.transactions.get(read(params, 'transaction', 'id')) : undefined;
    const provider = readText(handler, 'client', '_activeProvider');
    const statements = this.statementsOf(params, provider);
    // A raw BEGIN on a pooled connection begins nothing that can be followed.
    const work = statements.map((each) =>
      isControl(each) ? { ...each, kind: 'may-commit' as const } : each,
    );
    const finish = (open?.session ?? new Session(damageOf)).send(work, this.watch.context.sender());
    const batch = this.batchOf(params, provider);
    // Prisma begins a transaction by itself for a batch, and for a write of several statements.
    const implicit =
      finish && !isInteractive && !this.watch.context.marker() && (batch || work.some(isWriting))
        ? (batch?.implicit ?? new ImplicitTransaction(this.readerFor(provider)))
        : undefined;
    const outcome: Outcome = (error) => finish?.(error && implicit?.isUncommitted ? notCommitted() : error);
    const servesOneStep = this.joinTick(params);
    const marker = implicit ?? (finish && !this.watch.context.marker() ? { servesOneStep } : undefined);
    return this.hidden(handler, args, request, batch ? this.inBatch(batch, outcome) : outcome, marker);
  }

  /** Prisma sends each `findUnique`, and each request of a transaction, with the others of its tick. */
  private joinTick(params: unknown): () => boolean {
    if (!read(params, 'transaction') && !readText(params, 'action')?.startsWith('findUnique'))
      return () => true;
    if (!this.tick) process.nextTick(() => (this.tick = undefined));
    const tick = (this.tick ??= { requests: 0 });
    tick.requests += 1;
    return () => tick.requests === 1;
  }

  private batchOf(params: unknown, provider: string | undefined): Batch | undefined {
    const lock = read(params, 'transaction', 'kind') === 'batch' && read(params, 'transaction', 'lock');
    if (!isObject(lock)) return undefined;
    if (!this.batches.has(lock)) {
      const implicit = new ImplicitTransaction(this.readerFor(provider));
      this.batches.set(lock, { implicit, outcomes: [], errors: [] });
    }
    return this.batches.get(lock);
  }

  /** The requests before the one that failed are given their results, though all are rolled back. */
  private inBatch(batch: Batch, outcome: Outcome): Outcome {
    batch.outcomes.push(outcome);
    return (error) => {
      if (batch.errors.push(error) < batch.outcomes.length) return;
      const failures = batch.errors.filter(Boolean);
      for (const each of batch.outcomes) each(failures.find(mayHaveRun) ?? failures[0]);
    };
  }

  control(engine: object, args: unknown[], control: Method<object>): unknown {
    const [action, , info] = args;
    const sender = this.watch.context.sender();
    const id = read(info, action === 'start' ? 'newTxId' : 'id');
    const open = this.transactions.get(id);
    if (action === 'start' && !open) {
      const wait = this.watch.step(CONNECTION_WAIT, 'wait');
      return this.hidden(engine, args, control, (error, started) => {
        const session = new Session(damageOf);
        if (!error) this.transactions.set(read(started, 'id'), { session, depth: 1 });
        session.send([BEGIN], sender)?.(error);
        wait?.end();
      });
    }

    const isNested = open !== undefined && (action === 'start' || open.depth > 1);
    const statement = isNested ? savepoint(action) : action === 'commit' ? COMMIT : ROLLBACK;
    const finish = (open?.session ?? new Session(damageOf)).send([statement], sender);
    if (!isNested) this.transactions.delete(id);
    else if (action !== 'start') open.depth -= 1;
    return this.hidden(engine, args, control, (error) => {
      if (isNested && action === 'start' && !error) open.depth += 1;
      finish?.(error);
    });
  }

  private hidden(
    self: object,
    args: unknown[],
    method: Method<object>,
    outcome: Outcome,
    marker?: StepMarker,
  ): unknown {
    const call = (): unknown => this.watch.context.hide(() => method.apply(self, args), marker);
    return whenSettled(reportingThrow(outcome, call), outcome);
  }

  private readerFor(provider: string | undefined): SqlReader {
    return this.readers[provider === 'mysql' || provider === 'sqlite' ? provider : 'postgres'];
  }

  private statementsOf(params: unknown, provider: string | undefined): readonly Statement[] {
    const action = readText(params, 'action') ?? '';
    if (READS.test(action)) return [READ];
    const isSql = /^(query|execute)Raw$/.test(action) && provider !== 'sqlserver';
    if (isSql && isObject(params)) return this.readerFor(provider).read(read(params, 'args', 'query'));
    const seen = /^\w{1,30}$/.test(action) ? `a Prisma ${action}` : 'a Prisma request';
    return [{ kind: 'write', seen, target: readText(params, 'modelName') }];
  }
}

const isControl = ({ kind }: Statement): boolean =>
  /^(begin|(early-)?commit|rollback|set-autocommit)$/.test(kind);

const savepoint = (action: unknown): Statement =>
  action === 'rollback' ? { ...ROLLBACK, kind: 'rollback-to-savepoint' } : READ;
