import { brand } from './brand.js';
import { ProgrammingException } from './programming.exception.js';

/** A wrong option. The message names the place and the fix. */
export class ConfigurationError extends ProgrammingException {
  static {
    brand(this, 'ConfigurationError');
  }
}
