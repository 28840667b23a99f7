// What the other packages may use beside the public names. It is no entry, and changes freely.
export { acceptList, isAccepted } from './accept-list.js';
export { addressPatterns, addressPatternsWithoutRanges, matchesPattern } from './address-patterns.js';
export { classifierList, combineClassifiers } from './classifiers.js';
export { nearestName } from './nearest-name.js';
export { overlay, parseOptions, preprocess, refined, settingsObject, settingsWith } from './parse-options.js';
export { type PriorityLevel, prioritySchema } from './priority.js';
export { requireVersion } from './require-version.js';
export {
  boolean,
  callback,
  duration,
  errorMatcher,
  errorStatus,
  fraction,
  keyPrefix,
  limit,
  listOf,
  name,
  type Numeric,
  option,
  percentage,
  positiveDuration,
  toBoolean,
  toChoice,
  toNumber,
  toWholeNumber,
  wholeNumber,
  within,
} from './values.js';
