import { ProgrammingException } from '../exceptions/programming.exception.js';

/** A wrong option. The message names the place and the fix. */
export class ConfigurationError extends ProgrammingException {}
