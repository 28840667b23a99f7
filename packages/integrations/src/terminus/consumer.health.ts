import { Inject, Injectable } from '@nestjs/common';
import { ResilienceService } from '../../../module/src/index.js';

/** What Terminus expects of an indicator. `stopped` has the pattern of each consumer that receives no events. */
export type ConsumerHealth<Key extends string> = Record<
  Key,
  { readonly status: 'up' | 'down'; readonly stopped?: readonly string[] }
>;

/** Fails a Terminus health check while a `@Consumer` has stopped. Add it to your health module's providers. */
@Injectable()
export class ConsumerHealthIndicator {
  constructor(@Inject(ResilienceService) private readonly resilience: ResilienceService) {}

  /** `key` names the entry in the report. Default: `'consumers'`. The cause is left out, since reports are often public. */
  check<const Key extends string = 'consumers'>(key = 'consumers' as Key): ConsumerHealth<Key> {
    const { consumers = [] } = this.resilience.snapshot();
    const stopped = consumers.filter((each) => each.stopped !== undefined).map(({ name }) => name);
    return {
      [key]: stopped.length > 0 ? { status: 'down', stopped } : { status: 'up' },
    } as ConsumerHealth<Key>;
  }
}
