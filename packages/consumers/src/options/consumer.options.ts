import type { Duration } from '../../../core/src/index.js';
import {
  duration,
  name,
  parseOptions,
  positiveDuration,
  settingsObject,
} from '../../../options/src/internal.js';
import type { DeclaredConsumer } from './declaration.js';

/** What `@Consumer` accepts. */
export interface ConsumerOptions {
  readonly retry?: {
    /** The first wait. It doubles with each failure. Default `'1s'`. */
    readonly delay?: Duration;
    /** The longest wait. Default `'30s'`. */
    readonly maxDelay?: Duration;
    /** How long after its first failure an event becomes a dead letter. Default `'1d'`. */
    readonly for?: Duration;
  };
  /** The queue or topic for dead letters. Default: the event's own, with `.dead` added. */
  readonly deadLetter?: string;
}

export interface ConsumerSettings {
  readonly delay: number;
  readonly maxDelay: number;
  readonly retryFor: number;
  readonly deadLetter: string | undefined;
}

const consumerSchema = settingsObject({
  retry: settingsObject({ delay: positiveDuration, maxDelay: positiveDuration, for: duration }),
  deadLetter: name,
});

export function consumerSettings({ name: handler, options }: DeclaredConsumer): ConsumerSettings {
  const { retry = {}, deadLetter } = parseOptions(consumerSchema, options, `@Consumer on ${handler}`);
  const { delay = 1_000, maxDelay = Math.max(delay, 30_000), for: retryFor = 86_400_000 } = retry;
  return { delay, maxDelay, retryFor, deadLetter };
}
