export type PolicyName = 'retry' | 'timeout' | 'breaker' | 'bulkhead' | 'fallback';

export interface Scenario {
  readonly policies: readonly PolicyName[];
  readonly inFlight?: number;
  readonly readsSignal?: boolean;
  readonly isOpen?: boolean;
}

const ALL: readonly PolicyName[] = ['fallback', 'retry', 'breaker', 'bulkhead', 'timeout'];

export const SCENARIOS: Readonly<Record<string, Scenario>> = {
  retry: { policies: ['retry'] },
  timeout: { policies: ['timeout'] },
  'circuit breaker': { policies: ['breaker'] },
  bulkhead: { policies: ['bulkhead'] },
  fallback: { policies: ['fallback'] },
  'all five': { policies: ALL },
  'all five, 50 in flight': { policies: ALL, inFlight: 50 },
  'all five, reads its signal': { policies: ALL, readsSignal: true },
  'refused by an open circuit': { policies: ['breaker'], isOpen: true },
};

/** One guarded call, ready to be repeated. */
export type Subject = (input: number) => Promise<unknown>;

export const FALLBACK_VALUE = -1;

export async function work(input: number, signal?: AbortSignal): Promise<number> {
  return signal?.aborted ? 0 : input + 1;
}
