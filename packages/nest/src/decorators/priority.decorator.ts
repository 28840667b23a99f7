import { SetMetadata } from '@nestjs/common';
import { PRIORITY_METADATA, type PriorityLevel } from '../admission/shedding.options.js';

/** Says which routes are shed first under overload: `'background'`, then `'normal'` (the default), then `'critical'`. */
export function Priority(level: PriorityLevel): MethodDecorator & ClassDecorator {
  return SetMetadata(PRIORITY_METADATA, level);
}
