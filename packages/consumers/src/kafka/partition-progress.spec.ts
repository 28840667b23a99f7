import { describe, expect, it } from '@jest/globals';
import { PartitionProgress } from './partition-progress.js';

const at = (offset: number, timestamp = 1_000) => ({
  offset: String(offset),
  timestamp: String(timestamp),
  key: null,
  value: null,
});
const done = (names: string) => ({ 'x-breakwater-done': names });

describe("a Kafka partition's progress", () => {
  it('opens metadata of format 1, for its own offset only', () => {
    const progress = new PartitionProgress();
    progress.restore('{"breakwater":1,"offset":"7","revision":1,"headers":{"x-breakwater-done":"A.on"}}');
    expect([progress.headersOf(at(7)), progress.headersOf(at(8))]).toEqual([done('A.on'), {}]);
  });

  it.each([
    'null',
    'a note',
    '{"breakwater":2,"offset":"7","revision":1,"headers":{"a":"b"}}',
    '{"breakwater":1,"offset":"7","revision":1,"headers":{"a":1}}',
  ])('ignores the metadata %s', (metadata) => {
    const progress = new PartitionProgress();
    progress.restore(metadata);
    expect([progress.headersOf(at(7)), progress.metadata]).toEqual([{}, undefined]);
  });

  it('keeps whichever of two processes has got further', () => {
    const [one, other] = [new PartitionProgress(), new PartitionProgress()];
    one.markWaiting(at(7), done('A.on'));
    const older = one.metadata!;
    other.restore(older);
    other.markWaiting(at(7), done('A.on,B.on'));
    other.restore(older);
    one.restore(other.metadata!);
    expect([one.headersOf(at(7)), other.headersOf(at(7))]).toEqual([done('A.on,B.on'), done('A.on,B.on')]);
  });

  it('sends no metadata that the broker would refuse the commit for', () => {
    const progress = new PartitionProgress();
    progress.markWaiting(at(7), done('a'.repeat(5_000)));
    expect(progress.metadata).toBeUndefined();
  });

  it('knows a redelivery until it is committed, but not a new message with an old offset', () => {
    const progress = new PartitionProgress();
    progress.markSettled(at(7));
    progress.markCommitted('7');
    expect([at(7), at(8), at(7, 2_000)].map((each) => progress.hasSettled(each))).toEqual([
      true,
      false,
      false,
    ]);
    progress.markCommitted('8');
    expect(progress.hasSettled(at(7))).toBe(false);
  });
});
