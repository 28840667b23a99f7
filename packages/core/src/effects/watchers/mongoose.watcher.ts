import { read } from '../../errors/verdict/thrown-value.js';
import { DriverCall } from '../ledger/driver-call.js';
import { follow, type Watcher } from './watcher.js';

interface Trace {
  readonly operation?: string;
  readonly args?: { readonly pipeline?: unknown };
  readonly error?: unknown;
}

const CHANNELS = ['query', 'aggregate', 'cursor:next', 'model:save', 'model:insertMany', 'model:bulkWrite'];
const READS = /^(find|findOne|countDocuments|estimatedDocumentCount|distinct|aggregate)$/;

function isWrite({ operation = '', args }: Trace): boolean {
  const lastStage: unknown = Array.isArray(args?.pipeline) ? args.pipeline.at(-1) : undefined;
  return !READS.test(operation) || (read(lastStage, '$out') ?? read(lastStage, '$merge')) !== undefined;
}

export const mongooseWatcher: Watcher = {
  name: 'mongoose',
  start(context) {
    const begin = (trace: Trace): (() => void) | undefined => {
      const ledger = context.ledger();
      if (!ledger) return undefined;
      const writes = isWrite(trace);
      const entry = new DriverCall(ledger, writes ? 'a MongoDB write' : 'a MongoDB query', writes);
      return () => entry.finish(trace.error);
    };
    return CHANNELS.flatMap((channel) => follow(`mongoose:${channel}`, begin));
  },
};
