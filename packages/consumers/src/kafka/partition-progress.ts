import type { KafkaMessage as RawMessage } from 'kafkajs';
import { REQUEST_ID_HEADER } from '../../../core/src/internal.js';
import { isObject } from '../../../platform/src/internal.js';
import { HEADER_PREFIX, type HeaderChanges } from '../broker/headers.js';

const METADATA_FORMAT = 1;
/** Kafka's default `offset.metadata.max.bytes`. The broker refuses a whole commit that has more. */
const MAX_METADATA_BYTES = 4_096;

/** The event that a partition waits for. Each save of it, by any process, adds one to `revision`. */
interface WaitingEvent {
  readonly offset: string;
  readonly revision: number;
  readonly headers: HeaderChanges;
}

/** What a partition's committed offset does not say: what was settled since, and how far the next event has got. */
export class PartitionProgress {
  private waiting: WaitingEvent | undefined;
  private settled: { readonly offset: string; readonly newestAt: number } | undefined;

  /** The time tells a redelivery from a new message in a topic that was deleted and made again. */
  hasSettled({ offset, timestamp }: RawMessage): boolean {
    const { settled } = this;
    return (
      settled !== undefined &&
      BigInt(offset) <= BigInt(settled.offset) &&
      Number(timestamp) <= settled.newestAt
    );
  }

  markSettled({ offset, timestamp }: RawMessage): void {
    this.waiting = undefined;
    this.settled = { offset, newestAt: Math.max(Number(timestamp), this.settled?.newestAt ?? -1) };
  }

  markCommitted(offset: string): void {
    if (this.settled && BigInt(offset) > BigInt(this.settled.offset)) this.settled = undefined;
  }

  headersOf({ offset }: RawMessage): HeaderChanges {
    return this.waiting?.offset === offset ? this.waiting.headers : {};
  }

  markWaiting({ offset }: RawMessage, all: HeaderChanges): void {
    const own = Object.entries(all).filter(
      ([name]) => name === REQUEST_ID_HEADER || name.startsWith(HEADER_PREFIX),
    );
    this.waiting = { offset, revision: (this.waiting?.revision ?? 0) + 1, headers: Object.fromEntries(own) };
  }

  /** The metadata that is sent with each commit, for whichever process has the partition next. */
  get metadata(): string | undefined {
    const text = this.waiting && JSON.stringify({ breakwater: METADATA_FORMAT, ...this.waiting });
    return text && Buffer.byteLength(text) <= MAX_METADATA_BYTES ? text : undefined;
  }

  /** Takes over what was committed, unless this process knows more. */
  restore(metadata: string): void {
    const [stored, known] = [parseMetadata(metadata), this.waiting];
    if (!stored) return;
    const lead = known ? BigInt(known.offset) - BigInt(stored.offset) : -1n;
    if (lead < 0n || (lead === 0n && known!.revision < stored.revision)) this.waiting = stored;
  }
}

/** Metadata that another program wrote, or of another format, gives nothing. */
function parseMetadata(text: string): WaitingEvent | undefined {
  try {
    const { breakwater, offset, revision, headers } = JSON.parse(text) as WaitingEvent & {
      breakwater: unknown;
    };
    const isValid =
      breakwater === METADATA_FORMAT &&
      /^\d+$/.test(offset) &&
      Number.isInteger(revision) &&
      isObject(headers) &&
      Object.values(headers).every((value) => typeof value === 'string');
    return isValid ? { offset, revision, headers } : undefined;
  } catch {
    return undefined;
  }
}
